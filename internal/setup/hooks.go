package setup

import (
	"cmp"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/shell"
)

// A handler is one hook in a host's settings.
type handler struct {
	Type       string   `json:"type,omitempty"`
	Command    string   `json:"command"`
	Args       []string `json:"args,omitempty"`
	Timeout    float64  `json:"timeout,omitempty"`
	OnFailure  string   `json:"onFailure,omitempty"`
	FailClosed bool     `json:"failClosed,omitempty"`
}

// A group is the hooks for the tools that a matcher names. Cursor has no groups.
type group struct {
	Matcher string    `json:"matcher,omitempty"`
	Hooks   []handler `json:"hooks"`
}

// hookTimeout is how many seconds a host is told to wait: longer than a hook ever takes.
const hookTimeout = 120

func (s Site) handler(host hook.Host) handler {
	// Every host lets a call through if its hook cannot start, and every one blocks on status 2.
	h := handler{Type: "command", Timeout: hookTimeout, Command: shell.Join(s.Binary, "hook", string(host), "--config", s.Config) + " || exit 2"}
	if runtime.GOOS == "windows" {
		h.Command = strings.ReplaceAll(`"`+s.Binary+`" hook `+string(host)+` --config "`+s.Config+`"`, `\`, "/")
	}
	switch host {
	case hook.ClaudeCode:
		h.OnFailure = "block"
	case hook.Gemini:
		h.Timeout *= 1000
	case hook.Cursor:
		h.Type, h.FailClosed = "", true
	case hook.Codex:
	}
	return h
}

// script returns what a handler runs, as a shell would be given it.
func (h handler) script() string {
	if h.Args != nil {
		return shell.Join(append([]string{h.Command}, h.Args...)...)
	}
	return h.Command
}

// runs reports whether the handler is Countersign's hook for a host.
func (h handler) runs(host hook.Host) bool {
	commands := shell.Parse(h.script(), "", "")
	if len(commands) == 0 {
		return false
	}
	args := commands[0].Args
	return len(args) > 2 && args[1] == "hook" && args[2] == string(host) && (strings.Contains(args[0], "countersign") || slices.Contains(args, "--config"))
}

// installed returns the handlers for an event that are Countersign's, and whether they see every tool.
func installed(doc *document, host hook.Host, event string) (handlers []handler, everyTool bool) {
	for _, element := range elements(doc.find("hooks", event)) {
		var g struct {
			group
			handler
		}
		if decode(&element, &g) != nil {
			continue
		}
		for _, h := range append(g.Hooks, g.handler) {
			if h.runs(host) {
				handlers, everyTool = append(handlers, h), everyTool || g.Matcher == "" || g.Matcher == "*" || g.Matcher == ".*"
			}
		}
	}
	return handlers, everyTool
}

func elements(v *hujson.Value) []hujson.Value {
	if v != nil {
		if array, ok := v.Value.(*hujson.Array); ok {
			return array.Elements
		}
	}
	return nil
}

// installHooks adds the hook for each of a host's events, and reports whether any was missing or out of date.
func (s Site) installHooks(doc *document, host hook.Host) (changed bool, err error) {
	want := s.handler(host)
	if host == hook.Cursor && doc.find("version") == nil {
		err = doc.set(1, "version")
	}
	for _, moment := range hook.Moments() {
		event := host.EventName(moment)
		have, everyTool := installed(doc, host, event)
		if event == "" || everyTool && len(have) == 1 && reflect.DeepEqual(have[0], want) {
			continue
		}
		removeHook(doc.find("hooks", event), host)
		var element any = group{Matcher: "*", Hooks: []handler{want}}
		if host == hook.Cursor {
			element = want
		} else if moment == hook.Prompt {
			element = group{Hooks: []handler{want}}
		}
		changed, err = true, cmp.Or(err, doc.push(element, "hooks", event))
	}
	return changed, err
}

// removeHook takes Countersign's handlers out of a list, with the groups that held nothing else.
func removeHook(list *hujson.Value, host hook.Host) {
	if elements(list) == nil {
		return
	}
	array, _ := list.Value.(*hujson.Array)
	array.Elements = slices.DeleteFunc(array.Elements, func(element hujson.Value) bool {
		if inner := element.Find("/hooks"); len(elements(inner)) > 0 {
			removeHook(inner, host)
			return len(elements(inner)) == 0
		}
		var h handler
		return decode(&element, &h) == nil && h.runs(host)
	})
}

// uninstallHooks removes Countersign's hooks, and the lists that this leaves empty.
func uninstallHooks(doc *document, host hook.Host) {
	for _, event := range doc.names("hooks") {
		if have, _ := installed(doc, host, event); have == nil {
			continue
		}
		if removeHook(doc.find("hooks", event), host); len(elements(doc.find("hooks", event))) == 0 {
			doc.remove([]string{event}, "hooks")
		}
		if doc.names("hooks") == nil {
			doc.remove([]string{"hooks"})
		}
	}
}
