// Package manual_test holds the README and the pages under docs to the product.
package manual_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
)

var (
	fence     = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	reference = regexp.MustCompile(`\$\{(file:)?([^}:]+)\}`)
	// otherFile starts a YAML block that is not a config.
	otherFile = regexp.MustCompile(`^# \S+\.ya?ml\n`)
	// invocation ends where the shell's own syntax or a comment begins.
	invocation = regexp.MustCompile(`(?m)(?:^|[ (]|\./(?:cmd/)?)(?:countersign )+([a-z-][^\n|;&)#>]*)`)
)

type page struct{ name, text string }

func read(t *testing.T, name string) page {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(e2e.Root(), name))
	if err != nil {
		t.Fatal(err)
	}
	return page{name, string(data)}
}

func pages(t *testing.T) (all []page) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(e2e.Root(), pattern))
		for _, path := range paths {
			all = append(all, read(t, filepath.Join(filepath.Dir(pattern), filepath.Base(path))))
		}
	}
	return all
}

func (p page) blocks(languages ...string) (texts []string) {
	for _, block := range fence.FindAllStringSubmatch(p.text, -1) {
		if slices.Contains(languages, block[1]) {
			texts = append(texts, block[2])
		}
	}
	return texts
}

func (p page) prose() string { return fence.ReplaceAllString(p.text, "") }

func (p page) hasAnchor(anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(p.prose(), -1), func(title []string) bool {
		return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == anchor
	})
}

func atLeast(t *testing.T, least, found int) {
	t.Helper()
	if found < least {
		t.Errorf("only %d were found in the pages", found)
	}
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	found := 0
	for _, p := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose(), ""), -1) {
			to, err := url.Parse(match[1])
			if err != nil {
				t.Fatal(err)
			}
			if to.IsAbs() {
				continue
			}
			found++
			name := p.name
			if to.Path != "" {
				name = filepath.Join(filepath.Dir(p.name), to.Path)
			}
			if _, err := os.Stat(filepath.Join(e2e.Root(), name)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.name, to)
			} else if to.Fragment != "" && !read(t, name).hasAnchor(to.Fragment) {
				t.Errorf("%s links to %s, which has no such heading", p.name, to)
			}
		}
	}
	atLeast(t, 50, found)
}

func TestEveryConfigLoads(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	found := 0
	for _, p := range pages(t) {
		for _, text := range p.blocks("yaml") {
			if otherFile.MatchString(text) {
				continue
			}
			// The text stays as it is, but for what only the reader's machine has.
			dir := t.TempDir()
			text = reference.ReplaceAllStringFunc(text, func(whole string) string {
				name := reference.FindStringSubmatch(whole)[2]
				switch {
				case strings.Contains(name, "DATABASE"):
					return "postgres://db.example.com/gate"
				case name == "WEBHOOK_SECRET":
					return "whsec_" + strings.Repeat("fake", 10)
				case strings.Contains(name, "URL"), strings.Contains(name, "WEBHOOK"):
					return "https://example.com/path"
				}
				return fmt.Sprintf("fake-value-for-the-manual-%x", name)
			})
			found++
			if _, err := config.Parse(filepath.Join(dir, config.FileName), []byte(text)); err != nil {
				t.Errorf("%s: %v\n%s", p.name, err, text)
			}
		}
	}
	atLeast(t, 15, found)
}

func TestEveryCommandAndFlagExists(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, "")
	helps := map[string]string{}
	help := func(path []string) string {
		key := strings.Join(path, " ")
		if helps[key] == "" {
			helps[key] = in.Must("", append([]string{"help"}, path...)...)
		}
		return helps[key]
	}
	found := 0
	for _, p := range pages(t) {
		for _, line := range p.commands() {
			found++
			if fault := faultIn(line, help); fault != "" {
				t.Errorf("%s: countersign %s: %s", p.name, line, fault)
			}
		}
	}
	atLeast(t, 100, found)
}

// commands returns what follows "countersign" in a page's code, and the first
// span in each row of a table of commands.
func (p page) commands() (lines []string) {
	code := p.blocks("", "sh", "console")
	for _, span := range codeSpan.FindAllStringSubmatch(p.prose(), -1) {
		if !strings.HasSuffix(span[1], `\n`) { // such a span gives bytes
			code = append(code, strings.ReplaceAll(span[1], "\n", " "))
		}
	}
	for _, match := range invocation.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
		lines = append(lines, match[1])
	}
	for table := range strings.SplitSeq(p.prose(), "\n\n") {
		for row := range strings.Lines(table) {
			if span := codeSpan.FindStringSubmatch(row); span != nil && strings.HasPrefix(table, "| Command |") {
				lines = append(lines, strings.TrimPrefix(span[1], "countersign "))
			}
		}
	}
	return lines
}

// faultIn follows a command line through the help, up to any "--".
func faultIn(line string, help func(path []string) string) string {
	var path []string
	for words := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(line)); len(words) > 0 && words[0] != "--"; words = words[1:] {
		word, text := words[0], help(path)
		_, commands, _ := strings.Cut(text, "Commands:")
		_, flags, _ := strings.Cut(text, "\nFlags:")
		switch name, _, valued := strings.Cut(word, "="); {
		case strings.HasPrefix(word, "-") && word != "-":
			flag := regexp.MustCompile(`(?m)^ +(?:-\w, )?` + regexp.QuoteMeta(name) + `(?:, --\S+)?( \S+)?  `).FindStringSubmatch(flags)
			if flag == nil {
				return "there is no flag " + name
			}
			if flag[1] != "" && !valued && len(words) > 1 {
				words = words[1:]
			}
		case word == "help":
		case strings.Contains(commands, "\n  "+word+" "):
			path = append(path, word)
		case commands != "" && word == strings.ToLower(word) && word != "...":
			return "there is no command " + word
		}
	}
	return ""
}

// The commands are the README's, with the built binary and a free port.
func TestTheREADMELeadsToAnApprovedCall(t *testing.T) {
	t.Parallel()
	needs.Program(t, "curl")
	in := e2e.Serve(t, "")
	if err := os.Symlink(e2e.Binary(t), filepath.Join(in.Home, "countersign")); err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(read(t, "README.md").text, "## Approve your first call")
	script := strings.NewReplacer(
		"go build ./cmd/countersign", "",
		"http://127.0.0.1:7411", in.Agents,
		"CALL_ID", "$(./countersign approvals list | grep -o 'call_[a-z0-9]*')",
	).Replace(page{text: section}.blocks("sh")[0])
	shell := exec.CommandContext(t.Context(), needs.Program(t, "sh"), "-ec", script)
	shell.Dir, shell.Env = in.Home, in.Env
	out, err := shell.CombinedOutput()
	statuses := func(pattern, text string) (all []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			all = append(all, match[1])
		}
		return all
	}
	got, want := statuses(`"status":"(\w+)"`, string(out)), statuses(`(?m)^call .*# (\w+)`, script)
	if err != nil || len(want) < 3 || !slices.Equal(got, want) || !strings.Contains(string(out), "deleted") {
		t.Errorf("the calls were %v, and the README says %v: %v\n%s", got, want, err, out)
	}
}
