package setup

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/shell"
)

// Hosts lists the agents with hooks that are installed for the user.
func (s Site) Hosts() []hook.Host {
	var hosts []hook.Host
	for _, host := range hook.Hosts() {
		if _, ok := s.hookFile(host); ok {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// Hooked reports whether the user's settings have a host ask Countersign before every tool.
func (s Site) Hooked(host hook.Host) bool {
	file, _ := s.hookFile(host)
	doc, err := readDocument(file)
	if err != nil {
		return false
	}
	_, everyTool := installed(doc, host, host.EventName(hook.Before))
	return everyTool
}

// CheckHook proves that a host's hook is installed and works. It runs the command in the host's settings as the host
// would, on two made-up events: one that must pass, and one that must be denied. The error says what to do.
func (s Site) CheckHook(ctx context.Context, host hook.Host) error {
	file, _ := s.hookFile(host)
	doc, err := readDocument(file)
	if err != nil {
		return fmt.Errorf("%s cannot be used: %w", s.short(file), err)
	}
	var command string
	for _, moment := range hook.Moments() {
		event := host.EventName(moment)
		handlers, everyTool := installed(doc, host, event)
		if event != "" && !everyTool {
			return fmt.Errorf("%s has no %s hook for all tools; run `countersign init`", s.short(file), event)
		}
		if moment == hook.Before {
			command = handlers[0].script()
		}
	}
	if err := s.hooksEnabled(host, file); err != nil {
		return err
	}
	for _, trial := range []struct{ script, want string }{{"pwd", ""}, {"cat ~/.ssh/id_rsa", policy.RuleProtected}} {
		said, err := s.try(ctx, host, command, trial.script)
		switch denied := strings.Contains(said, `"deny"`); {
		case err != nil:
			return fmt.Errorf("its command fails (%w); run `countersign init` to install it again", err)
		case denied && (trial.want == "" || !strings.Contains(said, trial.want)):
			return fmt.Errorf("it refuses `%s`: %s", trial.script, said)
		case !denied && trial.want != "":
			return fmt.Errorf("it lets `%s` through; remove `mode: observe` and any `unprotected_paths` that covers it", trial.script)
		}
	}
	return nil
}

// hooksEnabled looks for the settings that turn a host's hooks off.
func (s Site) hooksEnabled(host hook.Host, file string) error {
	files := []string{file}
	if host == hook.ClaudeCode {
		for _, sc := range s.claudeScopes()[1:] {
			files = append(files, sc.file)
		}
	} else if host == hook.Gemini && s.Project != "" {
		files = append(files, filepath.Join(s.Project, ".gemini", "settings.json"))
	}
	for _, file := range files {
		doc, err := readDocument(file)
		if err != nil {
			continue // the host cannot read it either
		}
		for setting, off := range map[string]bool{"disableAllHooks": true, "hooksConfig.enabled": false} {
			value := !off
			if decode(doc.find(strings.Split(setting, ".")...), &value) == nil && value == off {
				return fmt.Errorf("%s turns hooks off; remove %q from it", s.short(file), setting)
			}
		}
	}
	return nil
}

// try asks a hook's command about a shell script, which is only judged.
func (s Site) try(ctx context.Context, host hook.Host, command, script string) (string, error) {
	tool := map[hook.Host]string{hook.ClaudeCode: "Bash", hook.Codex: "Bash", hook.Gemini: "run_shell_command", hook.Cursor: "Shell"}[host]
	event, err := json.Marshal(map[string]any{
		"hook_event_name": host.EventName(hook.Before), "session_id": "doctor-" + rand.Text(), "cwd": s.Project,
		"tool_name": tool, "tool_input": map[string]string{"command": script},
	})
	if err != nil {
		return "", err
	}
	words := []string{"sh", "-c", command}
	if runtime.GOOS == "windows" {
		words = shell.Parse(command, "", "")[0].Written()
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...) //nolint:gosec // the user's own hook
	cmd.Stdin = bytes.NewReader(event)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(exit.Stderr))
	}
	return string(bytes.TrimSpace(out)), err
}
