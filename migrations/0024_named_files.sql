-- Whether the request names a file of its snapshot, which a list cannot show. NULL if nobody looked.
ALTER TABLE approvals ADD names_files boolean;
