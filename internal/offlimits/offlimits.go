// Package offlimits names the files that tools may not read or change,
// wherever they lie. The sandbox, workspaces and file tools share this list.
package offlimits

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Kind says how a file or folder is kept from tools.
type Kind int

const (
	// Open files are ordinary.
	Open Kind = iota
	// ReadOnly files make the user's own programs run code or widen an
	// agent's rights: git's hooks and config, agent settings, shell start-up files.
	ReadOnly
	// Secret files hold credentials, and are neither read nor changed.
	Secret
)

// Name classes one path element. Letter case and the trailing dots and spaces
// that some file systems drop make no difference.
func Name(name string) Kind {
	name = strings.ToLower(strings.TrimRight(name, ". "))
	switch name {
	case ".env.example", ".env.sample", ".env.template", ".env.dist":
		return Open
	case ".env", ".envrc", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store",
		".netrc", "_netrc", ".vault-token", ".pgpass", ".npmrc", ".pypirc", ".git-credentials", ".credentials.json", ".claude.json",
		"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
		".countersign", "countersign.yaml", "countersign.yml":
		return Secret
	case ".git", ".gitconfig", ".githooks", ".husky",
		".claude", ".codex", ".cursor", ".gemini", ".vscode", ".mcp.json",
		".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile":
		return ReadOnly
	}
	if strings.HasPrefix(name, ".env.") {
		return Secret
	}
	return Open
}

// In is Name for an element of the folder called parent.
func In(parent, name string) Kind {
	if strings.HasPrefix(parent, ".") {
		switch strings.ToLower(parent + "/" + name) {
		case ".docker/config.json", ".config/gcloud", ".config/gh", ".config/countersign", ".cargo/credentials", ".cargo/credentials.toml",
			".terraform.d/credentials.tfrc.json", ".codex/auth.json", ".gemini/oauth_creds.json":
			return Secret
		case ".config/git", ".config/fish", ".config/autostart", ".config/systemd":
			return ReadOnly
		}
	}
	return Name(name)
}

// Path returns the strictest kind among the elements of a relative path.
func Path(path string) Kind {
	kind, parent := Open, ""
	for name := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		kind, parent = max(kind, In(parent, name)), name
	}
	return kind
}

// Within reports whether path is one of dirs or lies below one. All must be
// clean and absolute.
func Within(path string, dirs ...string) bool {
	for _, dir := range dirs {
		rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, string(filepath.Separator)))
		if ok && (rest == "" || rest[0] == filepath.Separator) {
			return true
		}
	}
	return false
}

// IsPattern reports whether a path to hide is a pattern, with ** for any folders.
func IsPattern(path string) bool { return strings.ContainsAny(path, "*?[{") }

// Hidden reports whether path is within one of the paths or patterns in hide.
func Hidden(path string, hide []string) bool {
	return Within(path, hide...) || slices.ContainsFunc(hide, func(pattern string) bool {
		return IsPattern(pattern) && doublestar.PathMatchUnvalidated(filepath.Join(pattern, "**"), path)
	})
}

// Resolve makes paths absolute and follows their links, as far as they exist.
func Resolve(paths ...string) ([]string, error) {
	out := make([]string, len(paths))
	for i, path := range paths {
		abs, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		out[i] = follow(abs)
	}
	return out, nil
}

func follow(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	dir := filepath.Dir(path)
	if dir == path {
		return path
	}
	return filepath.Join(follow(dir), filepath.Base(path))
}
