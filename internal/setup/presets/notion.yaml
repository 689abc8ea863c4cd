# Model-labelled preset for the Notion server. Pages may be shared, both ways.
API-get-self: {risk: read, output: trusted}
"API-get-*": {risk: read, output: untrusted}
"API-retrieve-*": {risk: read, output: untrusted}
"API-list-*": {risk: read, output: untrusted}
"API-query-*": {risk: read, output: untrusted}
API-post-search: {risk: read, output: untrusted}
API-post-page: {risk: external, destinations: [parent]}
API-create-a-comment: {risk: external, destinations: [parent]}
API-create-a-data-source: {risk: external, destinations: [parent]}
API-move-page: {risk: external, destinations: [parent]}
API-patch-page: {risk: external, destinations: [page_id]}
API-update-page-markdown: {risk: external, destinations: [page_id]}
API-patch-block-children: {risk: external, destinations: [block_id]}
API-update-a-block: {risk: external, destinations: [block_id]}
API-update-a-data-source: {risk: external, destinations: [data_source_id]}
API-delete-a-block: {risk: irreversible, output: untrusted}
