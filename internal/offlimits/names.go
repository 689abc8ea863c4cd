package offlimits

import (
	"path/filepath"
	"strings"
	"sync"
)

// A Kind says how a file or folder is kept from confined commands and from the
// file tools.
type Kind int

const (
	// Open files are ordinary.
	Open Kind = iota
	// ReadOnly files make the user's own programs run code or widen an
	// agent's rights: git's hooks and config, agent settings, shell start-up files.
	ReadOnly
	// Secret files may hold credentials, and are neither read nor changed.
	Secret
)

// A Use says what a file is for, and so what becomes of a call that names it.
type Use int

// The uses, from the least guarded to the most.
const (
	Ordinary Use = iota
	// Trigger holds what other programs run later, outside any gate.
	Trigger
	// Control is a setting of git, an agent or the gate.
	Control
	// Credential holds keys or passwords.
	Credential
)

// An entry is all that is known of a name.
type entry struct {
	kind Kind
	use  Use
	// whole limits use to the folder itself: moving it moves the settings in it.
	whole bool
}

// known is the one list of names. Each is a path element or a parent/element, in
// lower case, and covers all that is below it.
var known = sync.OnceValue(func() map[[2]string]entry {
	byName := map[[2]string]entry{}
	for e, names := range map[entry]string{
		{kind: Secret, use: Credential}: `.env .ssh .gnupg .aws .azure .kube .docker/config.json .config/gcloud .config/gh
			.netrc _netrc .git-credentials .pgpass .pypirc .vault-token .password-store .cargo/credentials .cargo/credentials.toml
			.terraform.d/credentials.tfrc.json .credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json
			claude_desktop_config.json id_rsa id_dsa id_ecdsa id_ed25519 etc/shadow library/keychains`,
		{kind: Secret, use: Control}: `.countersign .config/countersign countersign.yaml countersign.yml`,
		{kind: Secret, use: Trigger}: `.envrc .npmrc`,
		{kind: ReadOnly, use: Control}: `.git/hooks .git/config .gitconfig .config/git .mcp.json etc/claude-code
			.claude/settings.json .claude/settings.local.json .claude/hooks .cursor/mcp.json .cursor/hooks.json
			.gemini/settings.json .codex/config.toml .codex/hooks.json .vscode/mcp.json`,
		{kind: ReadOnly, use: Control, whole: true}: `.claude .codex .cursor .gemini`,
		{kind: ReadOnly, use: Trigger, whole: true}: `.vscode`,
		{kind: ReadOnly, use: Trigger}: `.git .githooks .husky .vscode/tasks.json .vscode/settings.json
			.bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile
			.config/fish .config/autostart .config/systemd library/launchagents`,
		{kind: Open, use: Trigger}: `.github/workflows .gitlab-ci.yml .circleci jenkinsfile .pre-commit-config.yaml
			etc/cron.d etc/crontab etc/sudoers etc/sudoers.d`,
	} {
		for name := range strings.FieldsSeq(names) {
			parent, base, ok := strings.Cut(name, "/")
			if !ok {
				parent, base = "", name
			}
			byName[[2]string{parent, base}] = e
		}
	}
	return byName
})

// plain drops what some file systems ignore: letter case, and trailing dots and spaces.
func plain(name string) string { return strings.ToLower(strings.TrimRight(name, ". ")) }

func lookUp(parent, name string) entry {
	name = plain(name)
	if strings.HasPrefix(name, ".env.") {
		switch filepath.Ext(name) {
		case ".example", ".sample", ".template", ".dist", ".defaults":
			return entry{}
		}
		name = ".env"
	}
	if e, ok := known()[[2]string{plain(parent), name}]; ok {
		return e
	}
	return known()[[2]string{"", name}]
}

// In classes one path element, in the folder called parent.
func In(parent, name string) Kind { return lookUp(parent, name).kind }

// Path returns the strictest kind among the elements of a relative path.
func Path(path string) Kind {
	kind, parent := Open, ""
	for name := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		kind, parent = max(kind, In(parent, name)), name
	}
	return kind
}

// UseOf returns the most guarded use among the elements of a clean path with slashes.
func UseOf(path string) Use {
	use, parent := Ordinary, ""
	var last entry
	for name := range strings.SplitSeq(path, "/") {
		if last, parent = lookUp(parent, name), name; !last.whole {
			use = max(use, last.use)
		}
	}
	return max(use, last.use)
}
