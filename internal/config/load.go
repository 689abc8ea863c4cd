package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-dev/countersign/internal/state"
)

// FileName is what a config file is called when nobody names it.
const FileName = "countersign.yaml"

// An Error is a fault in a config file. Its text names the place and the remedy.
type Error struct {
	File    string
	Line    int    // 0 if unknown
	Setting string // such as servers.mail.url or rules[2].when
	Problem string
}

func (e *Error) Error() string {
	place := cmp.Or(e.File, "config")
	if e.Line > 0 {
		place += fmt.Sprintf(":%d", e.Line)
	}
	if e.Setting != "" {
		place += ": " + e.Setting
	}
	return place + ": " + e.Problem
}

// Errorf reports a fault in a setting, at its line or that of the nearest
// enclosing setting that the file has.
func (c *Config) Errorf(setting, format string, args ...any) error {
	at := setting
	for c.lines[at] == 0 && at != "" {
		at = at[:max(0, strings.LastIndexAny(at, ".["))]
	}
	return &Error{File: c.File, Line: c.lines[at], Setting: setting, Problem: fmt.Sprintf(format, args...)}
}

// UserFile returns where the user's own config belongs. It need not exist.
func UserFile() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a config with --config", err)
	}
	return filepath.Join(dir, "countersign", FileName), nil
}

// Find returns the file that the user chose: flag, else $COUNTERSIGN_CONFIG,
// else [UserFile] if it exists, else "". It never looks in the working folder,
// where a cloned repository could have put a policy of its own.
func Find(flag string) string {
	if named := cmp.Or(flag, os.Getenv("COUNTERSIGN_CONFIG")); named != "" {
		return named
	}
	file, err := UserFile()
	if err != nil {
		return ""
	}
	// A file that is there but cannot be read must fail, not give way to the defaults.
	if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return file
}

// Load reads and checks a config for the server. An empty name gives the defaults.
func Load(file string) (*Config, error) { return load(file, false) }

// LoadForClient is [Load] for commands that do not serve. A setting that only
// the server needs is left at its default if its variable or file is missing.
func LoadForClient(file string) (*Config, error) { return load(file, true) }

func load(file string, client bool) (*Config, error) {
	if file == "" {
		return parse("", nil, client)
	}
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	stamp := Stamp(file)
	data, err := readFile(file, maxFileBytes)
	if err != nil {
		return nil, &Error{File: file, Problem: fmt.Sprintf("cannot read the config: %v; correct --config, or create one with `countersign init`", cmp.Or(errors.Unwrap(err), err))}
	}
	cfg, err := parse(file, data, client)
	if err == nil {
		cfg.Stamp = stamp + cfg.Stamp
	}
	return cfg, err
}

// Parse is [Load] for text that is, or is about to be, in the named file.
func Parse(file string, data []byte) (*Config, error) { return parse(file, data, false) }

// ParseForClient is [LoadForClient] for text that is, or is about to be, in the named file.
func ParseForClient(file string, data []byte) (*Config, error) { return parse(file, data, true) }

func parse(file string, data []byte, client bool) (*Config, error) {
	cfg := defaults()
	cfg.File, cfg.lines = file, map[string]int{}
	root, err := document(data)
	if err != nil {
		return nil, syntaxError(file, data, err)
	}
	d := decoder{cfg: cfg, client: client}
	if root != nil {
		d.decode(root, reflect.ValueOf(cfg).Elem(), "", "")
	}
	if d.nodes > maxNodes {
		return nil, &Error{File: file, Problem: "with its aliases expanded the config has over a million values; use fewer aliases"}
	}
	if len(d.problems) > 0 {
		return nil, errors.Join(d.problems...)
	}
	if cfg.State == "" {
		dir, err := state.Default()
		if err != nil {
			return nil, cfg.Errorf("state", "%v; name a folder for Countersign's data", err)
		}
		cfg.State = Path(dir)
	}
	for name, s := range cfg.Servers {
		s.Dir = cmp.Or(s.Dir, Path(cfg.Dir()))
		cfg.Servers[name] = s
	}
	problems := cfg.prefixLookups()
	if !client {
		problems = append(problems, cfg.check()...)
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems[:min(len(problems), maxProblems)]...)
	}
	return cfg, nil
}

// document returns the root of the file's one YAML document, or nil if it is empty.
func document(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case len(doc.Content) == 0 || doc.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, &yaml.LoadError{Mark: yaml.Mark{Line: doc.Line}, Message: "a second document starts here; remove the --- line"}
		default:
			root = doc.Content[0]
		}
	}
}

func syntaxError(file string, data []byte, err error) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{File: file, Problem: fmt.Sprintf("not valid YAML: %v", err)}
	}
	var line []byte
	if lines := bytes.Split(data, []byte("\n")); fault.Mark.Line > 0 && fault.Mark.Line <= len(lines) {
		line = lines[fault.Mark.Line-1]
	}
	remedy := "; check the indentation, brackets and quotes here and just above"
	switch {
	case fault.Stage == "":
		remedy = ""
	case strings.Contains(fault.Message, "UTF"):
		remedy = "; save the file as UTF-8"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		remedy = "; indent with spaces, not tabs"
	case bytes.HasPrefix(line, []byte("```")):
		remedy = "; remove the ``` lines around the text"
	case bytes.ContainsAny(data, unseen):
		before := data[:bytes.IndexAny(data, unseen)]
		remedy = fmt.Sprintf("; line %d holds %s", bytes.Count(before, []byte("\n"))+1, unseenRemedy)
	case bytes.Contains(line, []byte("${")):
		remedy = `; inside { } or [ ], put quotes around "${NAME}"`
	case bytes.Contains(line, []byte("*")):
		remedy = `; put quotes around text that starts with *`
	}
	return &Error{File: file, Line: fault.Mark.Line, Problem: "not valid YAML: " + fault.Message + remedy}
}

// Dir returns the folder that relative paths in the config start from.
func (c *Config) Dir() string { return filepath.Dir(c.File) }

// StateDir returns the state folder.
func (c *Config) StateDir() state.Dir { return state.Dir(c.State) }
