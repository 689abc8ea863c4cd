package config

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// expand replaces ${NAME}, ${NAME:-default} and ${file:PATH} in a value, and
// notes the credentials in it. $${ stands for ${. It works on parsed values, so
// what a variable holds is never read as YAML, nor expanded again.
func (d *decoder) expand(text, at, use string) (string, error) {
	key := at[strings.LastIndexByte(at, '.')+1:]
	var out strings.Builder
	referred := false
	for {
		before, rest, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			break
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = rest
			continue
		}
		ref, after, closed := strings.Cut(rest, "}")
		if !closed {
			return "", errors.New("${ is never closed; write ${NAME}, or $${ for the characters themselves")
		}
		value, err := d.lookUp(ref)
		if err != nil {
			return "", err
		}
		name, _, _ := strings.Cut(ref, ":-")
		if use != "client" && isCredential(name, value, use == "passed") {
			d.cfg.addSecret(at, value)
		}
		out.WriteString(value)
		text, referred = after, true
	}
	value := out.String()
	switch {
	case use == "secret":
		value = strings.TrimSpace(value)
		d.cfg.addSecret(at, value)
	case use == "passed" && namesCredential(key) && !filepath.IsAbs(value):
		// The last word, so that the token of "Bearer TOKEN" is found alone.
		d.cfg.addSecret(at, value[strings.LastIndexByte(value, ' ')+1:])
	}
	if referred || strings.Contains(value, "@") {
		if u, err := url.Parse(value); err == nil {
			password, _ := u.User.Password()
			d.cfg.addSecret(at, password)
		}
	}
	return value, nil
}

func (d *decoder) lookUp(ref string) (string, error) {
	if name, ok := strings.CutPrefix(ref, "file:"); ok {
		path, err := resolve(d.cfg.Dir(), name)
		if err != nil {
			return "", err
		}
		stamp := Stamp(path)
		data, err := readFile(path, 1<<20)
		if err != nil {
			return "", fmt.Errorf("%w; create the file or correct the path", err)
		}
		d.cfg.SecretFiles, d.cfg.Stamp = append(d.cfg.SecretFiles, path), d.cfg.Stamp+stamp
		return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), nil
	}
	name, fallback, hasFallback := strings.Cut(ref, ":-")
	if value := os.Getenv(name); value != "" {
		return value, nil
	}
	if hasFallback {
		return fallback, nil
	}
	return "", fmt.Errorf("the environment variable %s is unset or empty; set it, make it optional as ${%s:-} or ${%[1]s:-default}, or write $${ for the characters themselves", name, name)
}

// isCredential judges what a reference gave. What is passed to another program
// in its environment or headers is a credential unless it plainly is not;
// elsewhere the variable's name must say so.
func isCredential(name, value string, passed bool) bool {
	if strings.HasPrefix(name, "file:") {
		return true
	}
	if filepath.IsAbs(value) {
		if _, err := os.Stat(value); err == nil {
			return false
		}
	}
	if namesCredential(name) {
		return true
	}
	last := strings.ToUpper(name[strings.LastIndexByte(name, '_')+1:])
	return passed && !slices.Contains([]string{
		"PATH", "HOME", "DIR", "TMPDIR", "PWD", "ROOT", "FILE", "USER", "USERNAME", "LOGNAME", "NAME", "EMAIL", "SHELL", "TERM", "LANG",
		"TZ", "ENV", "MODE", "LEVEL", "REGION", "PROFILE", "PROJECT", "ORG", "HOST", "PORT", "URL", "ENDPOINT", "PROXY", "VERSION",
	}, last)
}

func namesCredential(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r == '_' || r == '-' })
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	return last == "PAT" || last == "PASS" || last == "AUTH" || last == "KEY" || slices.Contains(words, "WEBHOOK") ||
		slices.ContainsFunc([]string{"TOKEN", "APIKEY", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "CREDENTIALS", "AUTHORIZATION", "COOKIE"},
			func(word string) bool { return strings.HasSuffix(last, word) })
}

func (c *Config) addSecret(setting, value string) {
	if value != "" && !slices.ContainsFunc(c.Credentials, func(known Credential) bool { return known.Value == value }) {
		c.Credentials = append(c.Credentials, Credential{Setting: setting, Value: value})
	}
}

// resolve makes a path from the file absolute.
func resolve(dir, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	return filepath.Abs(filepath.Join(dir, path))
}

func readFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	return data, err
}
