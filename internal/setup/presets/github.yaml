# Model-labelled preset for the GitHub server. Anyone can write an issue, and others see what is posted.
get_me: {risk: read, output: trusted}
"get_*": {risk: read, output: untrusted}
"list_*": {risk: read, output: untrusted}
"search_*": {risk: read, output: untrusted}
actions_get: {risk: read, output: untrusted}
actions_list: {risk: read, output: untrusted}
projects_get: {risk: read, output: untrusted}
projects_list: {risk: read, output: untrusted}
ui_get: {risk: read, output: untrusted}
find_duplicate: {risk: read, output: untrusted}
issue_read: {risk: read, output: untrusted}
issue_dependency_read: {risk: read, output: untrusted}
pull_request_read: {risk: read, output: untrusted}
dismiss_notification: {risk: reversible, output: trusted}
"manage_*_subscription": {risk: reversible, output: trusted}
"add_*": {risk: external, destinations: [owner, repo]}
"update_issue*": {risk: external, destinations: [owner, repo]}
"update_pull_request*": {risk: external, destinations: [owner, repo]}
"create_pull_request*": {risk: external, destinations: [owner, repo]}
create_branch: {risk: external, destinations: [owner, repo]}
create_issue: {risk: external, destinations: [owner, repo]}
create_or_update_file: {risk: external, destinations: [owner, repo]}
issue_write: {risk: external, destinations: [owner, repo]}
pull_request_review_write: {risk: external, destinations: [owner, repo]}
merge_pull_request: {risk: external, destinations: [owner, repo]}
push_files: {risk: external, destinations: [owner, repo]}
