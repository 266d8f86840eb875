"""Finding, reading, hashing and writing files."""

from lookaway.files.atomic_write import (
    encode_file,
    find_backup_path,
    fsync_path,
    open_atomic_path,
    remove_stale_temporary_files,
    rename_to_backup,
    translate_write_errors,
    write_atomically,
    write_files,
)
from lookaway.files.discovery import files_below, is_file, resolve_input_path, walk_directory
from lookaway.files.format_versions import (
    NewerFormatError,
    check_format_version,
    parse_versioned_model,
    read_versioned_model,
)
from lookaway.files.hashing import hash_file, hash_json
from lookaway.files.parsing import (
    decode_struct,
    format_validation_error,
    parse_model,
    parse_options,
    read_json,
    read_model,
    read_struct,
    read_text,
    read_yaml,
)

__all__ = [
    "NewerFormatError",
    "check_format_version",
    "decode_struct",
    "encode_file",
    "files_below",
    "find_backup_path",
    "format_validation_error",
    "fsync_path",
    "hash_file",
    "hash_json",
    "is_file",
    "open_atomic_path",
    "parse_model",
    "parse_options",
    "parse_versioned_model",
    "read_json",
    "read_model",
    "read_struct",
    "read_text",
    "read_versioned_model",
    "read_yaml",
    "remove_stale_temporary_files",
    "rename_to_backup",
    "resolve_input_path",
    "translate_write_errors",
    "walk_directory",
    "write_atomically",
    "write_files",
]
