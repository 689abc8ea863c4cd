package shell_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-dev/countersign/internal/shell"
)

const (
	home = "/home/u"
	dir  = home + "/app"
)

func parse(script string) []shell.Command { return shell.Parse(script, dir, home) }

func asks(c shell.Command) bool { return c.Effect != shell.Reads && c.Effect != shell.Changes }

// section returns the scripts under a heading of the command table.
func section(tb testing.TB, name string) []string {
	tb.Helper()
	table, err := os.ReadFile("testdata/commands.txt")
	if err != nil {
		tb.Fatal(err)
	}
	_, body, _ := strings.Cut(string(table), "\n["+name+"]\n")
	body, _, _ = strings.Cut(body, "\n\n")
	scripts := strings.Split(strings.TrimSpace(body), "\n")
	for i := range scripts {
		scripts[i] = strings.ReplaceAll(scripts[i], "⏎", "\n")
	}
	return scripts
}

func TestEverydayWorkPassesAndTheRestAsks(t *testing.T) {
	for _, name := range []string{"everyday", "downloads", "ask"} {
		for _, line := range section(t, name) {
			script, marked := strings.CutPrefix(line, "? ")
			commands := parse(script)
			if got, want := slices.ContainsFunc(commands, asks), marked || name == "ask"; got != want {
				t.Errorf("%q: asks = %v, want %v\n%+v", script, got, want, commands)
			}
			if name == "downloads" && !slices.ContainsFunc(commands, func(c shell.Command) bool { return c.Downloads }) {
				t.Errorf("%q is not a download", script)
			}
			for _, c := range commands {
				if asks(c) && c.Why == "" || c.Forbidden != "" {
					t.Errorf("%q: why = %q, forbidden = %q", script, c.Why, c.Forbidden)
				}
			}
		}
	}
}

func TestPathsFollowTheScript(t *testing.T) {
	for _, tt := range []struct{ script, reads, writes string }{
		{"cat a ../b ~/c", "/home/u/app/a /home/u/b /home/u/c", ""},
		{"cd sub && cat a", "/home/u/app/sub/a", ""},
		{"cd sub; cat a", "/home/u/app/a /home/u/app/sub/a", ""},
		{"cd sub || exit; cat a", "/home/u/app/sub/a", ""},
		{"(cd sub); cat a", "/home/u/app/a", ""},
		{"cat '~/a'", "/home/u/app/~/a", ""},
		{"sort < a > b 2>/dev/null", "/home/u/app/a", "/home/u/app/b"},
		{"{ ls; pwd; } >> log 2>&1", "", "/home/u/app/log"},
		{"for f in a b; do cat $f; done", "/home/u/app/a /home/u/app/b", ""},
		{"cp a d/", "/home/u/app/a", "/home/u/app/d/a"},
		{"grep .env a", "/home/u/app/a", ""},
		{"git -C /srv show HEAD:a", "/srv/a", ""},
	} {
		var reads, writes []string
		for _, c := range parse(tt.script) {
			reads, writes = append(reads, c.Reads...), append(writes, c.Writes...)
		}
		slices.Sort(reads)
		if r, w := strings.Join(slices.Compact(reads), " "), strings.Join(writes, " "); r != tt.reads || w != tt.writes {
			t.Errorf("%q reads %q and writes %q, want %q and %q", tt.script, r, w, tt.reads, tt.writes)
		}
	}
}

func TestAVariableThatMayHaveChangedIsNotTrusted(t *testing.T) {
	for _, script := range []string{
		"f=a; if test -e x; then f=b; fi; cat $f",
		"f=a; while true; do cat $f; f=b; done",
		"f=a; for i in 1; do f=b; break; f=a; done; cat $f",
		"f=a; read f; cat $f",
		"f=a; g() { f=b; }; g; cat $f",
		"f=; : ${f:=b}; cat $f",
		"f=b; g() { local f=a; }; g; cat $f",
		"f=b; declare -n r=f; r=c; cat $f",
		"find " + strings.Repeat("./", 200) + "../x -exec cat {} +",
		"while true; do cd a; done; cat a",
	} {
		if !slices.ContainsFunc(parse(script), asks) {
			t.Errorf("%q does not ask", script)
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, tt := range []struct {
		pattern, script string
		catches, covers bool
	}{
		{"git push *", "git push", true, true},
		{"git push:*", "git push origin main", true, true},
		{"git push *", "timeout 30 nice git push", true, true},
		{"git push *", "/usr/bin/git 'push'", true, true},
		{"git push *", "FOO=1 git push", true, true},
		{"git push *", "bash -c 'git push'", true, true},
		{"git push *", "ls && git push", true, true},
		{"git push *", "git push && rm x", true, false},
		{"git push *", "git -C x -c a=b push", true, false},
		{"git push *", "git -c alias.p=push p", true, false},
		{"git push *", "/tmp/git push", true, false},
		{"git push *", "GIT.exe push", true, false},
		{"git push *", "sudo git push", true, false},
		{"git push *", "GIT_SSH_COMMAND=x git push", true, false},
		{"git push *", "env LD_PRELOAD=x git push", true, false},
		{"git push *", "git push $REMOTE", true, false},
		{"git push *", "git push > /etc/hosts", true, false},
		{"git push *", "cat remotes | xargs git push", true, false},
		{"git push *", "echo git push | sh", true, false},
		{"git push *", "git pushy", false, false},
		{"git push *", "git stash push", false, false},
		{"git push *", "git commit -m push", false, false},
		{"git push *", "echo 'git push' # git push", false, false},
		{"git push *", "'git push' x", false, false},
		{"npm run deploy:*", "npm run deploy:prod", true, false},
		{"git push *", "/usr/lib/git-core/git-push", true, false},
		{"git push", "git push origin", false, false},
		{"git push --force *", "git push origin main -f", true, false},
		{"git push --force *", "git push origin main", false, false},
		{"git * main", "git push origin main", true, true},
		{"rm -rf *", "rm -f -R x", true, false},
		{"rm -rf *", "rm x", false, false},
		{"rm *", "find . -exec rm {} +", true, true},
		{"sudo *", "sudo rm x", true, false},
		{"sudo apt update", "sudo apt update", true, true},
		{"timeout *", "timeout 5 rm x", true, false},
		{"A=1 npm publish", "A=1 npm publish", true, true},
		{"./deploy.sh *", "./deploy.sh prod", true, true},
		{"frob*", "frobnicate x", true, true},
		{"*", "rm x", true, true},
		{"*", "a=$(cat x); ((a))", true, false},
		{"git * main", "git push origin dev", false, false},
		{"* apt update", "sudo apt update", true, false},
		{"/usr/bin/git push", "/usr/bin/git push", true, true},
		{"/usr/bin/git push", "git push", true, false},
		{"sudo ls", "sudo sudo ls", true, false},
		{"sudo apt update", "nice sudo apt update", true, false},
		{"sh -c * rm", "sh -c 'rm x' a rm", true, false},
		{"rm -r *", "rm --recursive x", true, false},
		{"rm -- *", "rm x", true, false},
		{"rm --interactive *", "rm x --interactive=never", true, false},
		{"rm --interactive *", "rm -interactive x", false, false},
		{"rm -f* x", "rm x -f", true, false},
		{"git * push -f", "git push origin -f", false, false},
		{"git * push -f", "git -f push", true, false},
		{"/tmp/*", "/tmp/a/b", true, true},
		{"ls x", "sh -c 'ls a b c'", false, false},
		{"echo a*b", "/tmp/echo a x b", true, false},
		{"rm * x", "rm x", true, false},
		{"PATH=*", "PATH=x", true, false},
	} {
		p, err := shell.Compile(tt.pattern)
		if err != nil {
			t.Fatal(err)
		}
		commands := parse(tt.script)
		catches := slices.ContainsFunc(commands, p.Catches)
		covers := slices.ContainsFunc(commands, p.Covers) &&
			!slices.ContainsFunc(commands, func(c shell.Command) bool { return asks(c) && !p.Covers(c) })
		if catches != tt.catches || covers != tt.covers {
			t.Errorf("%q on %q: catches %v, covers %v; want %v, %v", tt.pattern, tt.script, catches, covers, tt.catches, tt.covers)
		}
	}
}

func TestAPatternIsOneCommand(t *testing.T) {
	for _, pattern := range []string{"", " ", "curl * | sh", "a && b", "echo 'x"} {
		if _, err := shell.Compile(pattern); err == nil {
			t.Errorf("%q compiled", pattern)
		}
	}
}

func TestScriptsPastALimitAreUnknown(t *testing.T) {
	var names strings.Builder
	for i := range 502 {
		fmt.Fprintf(&names, "a%d=1\n", i)
	}
	for name, script := range map[string]string{
		"size":      strings.Repeat("ls\n", 100_000),
		"brackets":  strings.Repeat("$(", 50_000),
		"comments":  "#" + strings.Repeat("x", 300_000),
		"open":      "echo '" + strings.Repeat("(", 501) + "'; ls",
		"names":     names.String(),
		"paths":     "cd " + strings.Repeat("x", 100_000) + " && cat" + strings.Repeat(" a", 50) + "; ls",
		"steps up":  "cat " + strings.Repeat("/..", 80_000),
		"appending": "a=" + strings.Repeat("x", 100_000) + strings.Repeat("; a+=x", 50) + "; ls; ls",
		"nesting":   strings.Repeat("if ls; then ", 100) + "ls" + strings.Repeat("; fi", 100),
		"wrappers":  strings.Repeat("nice ", 1000) + "ls",
		"braces":    "echo " + strings.Repeat("{a,b}", 40),
		"doubling":  "a=xx;" + strings.Repeat("a=$a$a;", 60),
		"loops":     strings.Repeat("for i in a b c d e f; do ", 20) + "ls" + strings.Repeat("; done", 20),
		"recursion": "f() { f; f; }; f",
	} {
		if got := parse(script); len(got) != 1 || got[0].Effect != shell.Unknown {
			t.Errorf("%s: got %d commands", name, len(got))
		}
	}
}

func TestNoNestingHidesACommand(t *testing.T) {
	rule, err := shell.Compile("git push *")
	if err != nil {
		t.Fatal(err)
	}
	forms := []string{"ls; @", "ls && { @; }", "( @ ) | cat", "echo \"$( @ )\"", "cat <( @ )", "if ls; then @; fi", "for i in a; do @; done",
		"sh -c Q", "eval Q", "sudo env A=1 timeout 5 bash -ec Q", "find . -exec sh -c Q ';'", "ls | xargs sh -c Q", "bash <<< Q", "x=$( @ )"}
	rapid.Check(t, func(t *rapid.T) {
		script := "git -C x push"
		for _, form := range rapid.SliceOfN(rapid.SampledFrom(forms), 0, 5).Draw(t, "forms") {
			script = strings.NewReplacer("@", script, "Q", "'"+strings.ReplaceAll(script, "'", `'\''`)+"'").Replace(form)
		}
		if !slices.ContainsFunc(parse(script), rule.Catches) {
			t.Fatalf("not caught in %s", script)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, script := range slices.Concat(section(f, "everyday"), section(f, "ask"), section(f, "deny")) {
		f.Add(script, "git * -f")
	}
	f.Fuzz(func(t *testing.T, script, pattern string) {
		p, err := shell.Compile(pattern)
		for _, c := range parse(script) {
			if len(c.Args) == 0 || asks(c) && c.Why == "" {
				t.Errorf("incomplete command %+v", c)
			}
			if err == nil && p.Covers(c) && !p.Catches(c) {
				t.Errorf("%q covers %q but does not catch it", pattern, c.Args)
			}
		}
	})
}

// judged sums up all that is said of a script: each command's effect, with a ? if no pattern can cover it, and then what they touch.
func judged(commands []shell.Command) string {
	all, _ := shell.Compile("*")
	var words []string
	lists := map[string][]string{}
	for _, c := range commands {
		word := c.Effect.String()
		for mark, set := range map[string]bool{"downloads": c.Downloads, "forbidden": c.Forbidden != ""} {
			if set {
				lists[mark] = nil
			}
		}
		if !all.Covers(c) {
			word += "?"
		}
		words = append(words, word)
		for name, list := range map[string][]string{"from": c.Reads, "into": c.Writes, "to": c.Destinations} {
			for _, item := range list {
				lists[name] = append(lists[name], strings.NewReplacer(dir+"/", "", dir, ".", home, "~").Replace(item))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		words = slices.Concat(words, []string{"|", name}, slices.Compact(slices.Sorted(slices.Values(lists[name]))))
	}
	return strings.Join(words, " ")
}

func TestEachScriptIsJudgedInFull(t *testing.T) {
	table, err := os.ReadFile("testdata/judged.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(table)) {
		if script, want, ok := strings.Cut(line, " ⇒"); ok {
			commands := parse(strings.NewReplacer("⏎", "\n", "␍", "\r", "␀", "\x00").Replace(strings.TrimSpace(script)))
			if got, want := judged(commands), strings.TrimSpace(want); got != want {
				t.Errorf("%s\n got %s\nwant %s", script, got, want)
			}
		}
	}
}

func TestTheWorkingFolderAndHomeMayBeUnusualOrUnknown(t *testing.T) {
	for _, c := range [][4]string{
		{"", "", "touch a ../b", "destroys | into ../b a"},
		{"", "", "touch a /.b/../tmp/c", "changes | into /tmp/c a"},
		{"", "", "cat $HOME/a", "unknown? | from $HOME/a"},
		{"", "", "cat $PWD/a", "unknown? | from $PWD/a"},
		{"", "", "touch /srv/a", "destroys | into /srv/a"},
		{"/", home, "touch /srv/a", "destroys | into /srv/a"},
		{home, home, "touch .a", "destroys | into ~/.a"},
		{home + "/.dotfiles", home, "touch a", "changes | into ~/.dotfiles/a"},
		{`C:\app`, "", "touch a", "changes | into C:/app/a"},
		{`C:\app`, "", "touch D:/a", "destroys | into D:/a"},
	} {
		if got := judged(shell.Parse(c[2], c[0], c[1])); got != c[3] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestAnAllowedCommandCannotRedirectIntoASensitiveFile(t *testing.T) {
	for script, want := range map[string]string{"echo a > b": "destroys?", "touch b": "destroys", "touch b $x": "destroys?"} {
		commands := parse(script)
		commands[0].Escalate(dir+"/b", "others run it")
		if got := strings.Fields(judged(commands))[0]; got != want {
			t.Errorf("%s: got %s", script, got)
		}
	}
}

func TestJoinedWordsAreReadBackAsThemselves(t *testing.T) {
	words := []string{"echo", "", "a b", "it's", "$(rm x)", "*"}
	if got := parse(shell.Join(words...)); len(got) != 1 || !slices.Equal(got[0].Args, words) {
		t.Errorf("got %+v", got)
	}
}
