# Model-labelled preset for the Playwright server. Every page is a stranger's text, and a click can send anything.
browser_navigate: {risk: read, output: untrusted, destinations: [url]}
browser_tabs: {risk: reversible, output: untrusted, destinations: [url]}
browser_navigate_back: {risk: read, output: untrusted}
browser_snapshot: {risk: read, output: untrusted}
browser_find: {risk: read, output: untrusted}
browser_take_screenshot: {risk: reversible, output: untrusted}
browser_console_messages: {risk: read, output: untrusted}
"browser_network_request*": {risk: read, output: untrusted}
browser_wait_for: {risk: read, output: untrusted}
browser_hover: {risk: reversible, output: untrusted}
browser_resize: {risk: reversible, output: untrusted}
browser_emulate_media: {risk: reversible, output: untrusted}
browser_close: {risk: reversible, output: untrusted}
# These ask each time. As external tools they would be blocked once any page had been read.
browser_click: {risk: irreversible, output: untrusted}
browser_type: {risk: irreversible, output: untrusted}
browser_fill_form: {risk: irreversible, output: untrusted}
browser_select_option: {risk: irreversible, output: untrusted}
browser_press_key: {risk: irreversible, output: untrusted}
browser_drag: {risk: irreversible, output: untrusted}
browser_handle_dialog: {risk: irreversible, output: untrusted}
