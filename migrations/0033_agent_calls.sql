-- A call from a sandbox that takes its place in a paused run's queue: an agent's, to anything but a model.
ALTER TABLE ops ADD queues boolean NOT NULL DEFAULT false;
