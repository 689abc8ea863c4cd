# Model-labelled preset for the filesystem server. Files may hold a stranger's text.
"read_*": {risk: read, output: untrusted}
"list_directory*": {risk: read, output: untrusted}
directory_tree: {risk: read, output: untrusted}
search_files: {risk: read, output: untrusted}
get_file_info: {risk: read, output: trusted}
list_allowed_directories: {risk: read, output: trusted}
create_directory: {risk: reversible, output: trusted}
move_file: {risk: irreversible, output: trusted}
edit_file: {risk: irreversible, output: untrusted, dry_run: dryRun}
write_file:
  risk: irreversible
  output: trusted
  preview: {tool: read_text_file, arguments: {path: args.path}, after: args.content, absent: ENOENT}
