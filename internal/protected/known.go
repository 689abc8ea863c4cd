package protected

import (
	"path"
	"slices"
	"strings"
)

// A group is a list of path endings, between spaces. An ending also covers all
// that is below it.
type group string

const (
	credentials group = ".ssh .gnupg .aws .azure .kube/config .docker/config.json .config/gcloud .config/gh/hosts.yml " +
		".netrc _netrc .git-credentials .pgpass .pypirc .vault-token .password-store .cargo/credentials .cargo/credentials.toml " +
		".terraform.d/credentials.tfrc.json .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json " +
		"id_rsa id_dsa id_ecdsa id_ed25519 etc/shadow library/keychains"
	controls group = ".git/hooks .git/config .gitconfig .config/git/config .claude/settings.json .claude/settings.local.json .claude/hooks .claude.json " +
		".mcp.json .cursor/mcp.json .cursor/hooks.json .gemini/settings.json .codex/config.toml .codex/hooks.json .vscode/mcp.json " +
		"claude_desktop_config.json etc/claude-code countersign.yaml"
	// triggers hold what other programs run later, outside any gate.
	triggers group = ".github/workflows .gitlab-ci.yml .circleci jenkinsfile .husky .pre-commit-config.yaml .envrc .npmrc .vscode/tasks.json " +
		".vscode/settings.json .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish .config/autostart .config/systemd " +
		"library/launchagents etc/cron.d etc/crontab etc/sudoers etc/sudoers.d"
	// holders are the folders of agents' controls: moving one moves what is in it.
	holders = ".claude .cursor .gemini .codex"
)

func (g group) has(name string) bool {
	name = "/" + name + "/"
	for ending := range strings.FieldsSeq(string(g)) {
		for rest := name; ; {
			i := strings.Index(rest, ending)
			if i < 0 {
				break
			}
			if i > 0 && rest[i-1] == '/' && rest[i+len(ending)] == '/' {
				return true
			}
			rest = rest[i+1:]
		}
	}
	return false
}

// wellKnown judges a folded path by its name alone.
func wellKnown(name string, write bool) (Level, string) {
	base := path.Base(name)
	switch {
	case credentials.has(name) && !strings.HasSuffix(base, ".pub"), isEnvFile(base),
		strings.HasPrefix(name, "/proc/") && (base == "environ" || base == "mem"):
		return Forbidden, "a place where credentials are kept"
	case !write:
	case credentials.has(name), controls.has(name), slices.Contains(strings.Fields(holders), base):
		return Forbidden, "a setting that controls git or an agent, which no call may change"
	case triggers.has(name), base == ".git":
		return Sensitive, "something that other programs will run"
	}
	return Open, ""
}

func isEnvFile(base string) bool {
	switch path.Ext(base) {
	case ".example", ".sample", ".template", ".dist", ".defaults":
		return false
	}
	return base == ".env" || base == ".env*" || strings.HasPrefix(base, ".env.")
}
