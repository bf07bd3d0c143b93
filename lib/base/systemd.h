/* What a daemon tells systemd, if that started it. */
#pragma once

/* Lets `systemctl start` return, under Type=notify. Does nothing where NOTIFY_SOCKET is unset. */
void systemd_announce_ready(void);
