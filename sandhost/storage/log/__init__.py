"""Searches and counts the decision log, by an index that is the same in SQLite and PostgreSQL.

The index is built behind the writer. Each run of a few thousand records of one owner becomes a segment (`segment`,
`building`), which has a bitmap of its records for each thing that can be searched by (`terms`), and its `sums`.
Records that are in no segment lie in a gap, and are read one by one (`rows`): the newest always do, and all do after an
upgrade. So the index decides how long `search` and `figures` take, and never what they answer. `indexer` fills the
gaps, with a `builder_process`, and `expiry` drops the segments whose records it deletes.
"""
