"""Reads back, and plants, the files of a run."""

import sqlite3
import stat
from contextlib import closing

from vftui.store import files
from vftui.store.reader import RunReader

FILE, LINK, FOLDER = stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777, stat.S_IFDIR | 0o755


def kept(folder, name="0-0"):
    """Each path's change (or why it was left out), content and original."""
    with RunReader(folder) as reader:
        row = reader.rollout_named(name)
        return {
            file.path.decode(errors="surrogateescape"): (
                file.note if file.is_left_out else file.change,
                file.content and files.read_content(reader, file.content),
                files.read_content(reader, file.original) if file.has_original else None,
            )
            for file in files.of_attempt(reader, row.id, row.attempt)
        }


def plant(folder, *rows, rollout_id=1, trace=0):
    """Write rows straight into a run. Each is a path, a mode, the content, the original and a note, or fewer."""
    with closing(sqlite3.connect(folder.database)) as connection, connection:

        def store(content):
            if content in (None, files.NOT_COMPARED, files.NOT_COPIED):
                return content
            key = files.content_hash(content)
            connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (key, files.packed(content)))
            return key

        for row in rows:
            path, mode, content, original, note = (*row, None, None, None)[:5]
            values = (
                rollout_id,
                trace,
                path,
                mode,
                content and len(content),
                store(content),
                store(original),
                note,
            )
            connection.execute("INSERT INTO files VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?)", values)
