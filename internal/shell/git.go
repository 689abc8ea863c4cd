package shell

import (
	"slices"
	"strings"
)

const (
	gitReads = `status diff log show blame annotate shortlog describe grep rev-parse rev-list ls-files ls-tree cat-file merge-base name-rev
		show-ref show-branch for-each-ref diff-tree diff-files diff-index range-diff whatchanged cherry count-objects check-ignore check-attr
		verify-commit verify-tag version fsck var`
	gitChanges = `add commit merge rebase cherry-pick revert init mv rm apply am format-patch archive notes bisect sparse-checkout
		checkout switch restore reset clean branch tag stash worktree remote config reflog gc submodule symbolic-ref`
	// gitSettings are the settings that cannot make git run a program or connect elsewhere.
	gitSettings = `user.name user.email color.* advice.* core.quotepath core.autocrlf core.filemode init.defaultbranch commit.gpgsign
		pull.rebase pull.ff diff.renames log.*`
	// gitText are the options whose value is free text.
	gitText = "-m --message --author --grep --format --pretty --since --until --date"
)

func (c *call) git() {
	const valued = "-C -c --git-dir --work-tree --namespace --config-env"
	global := split(c.args, valued, true)
	if !global.only("-C -c -P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects") {
		c.raise(Unknown, "gives git an option that changes what it works on")
	}
	for _, dir := range global.values("-C") {
		c.st = c.st.enter(dir)
	}
	for _, setting := range global.values("-c") {
		name, value, _ := strings.Cut(setting.text, "=")
		if name = strings.ToLower(name); !among(name, gitSettings) && (!among(name, "core.pager core.editor") || !among(value, "cat true")) {
			c.altered = true
			c.raise(Unknown, "sets git's "+name+", which may make it run another program")
		}
		// An alias defined on the spot is still the command that it stands for.
		if name == "alias."+global.operand(0) {
			script, isShell := strings.CutPrefix(value, "!")
			if !isShell {
				script = "git " + script
			}
			c.inner(join(append([]word{setting.with(script)}, rest(global.operands, 1)...)), c.subshell())
		}
	}
	if len(global.operands) == 0 {
		c.resolved(options{}, "")
		return
	}
	sub := global.operand(0)
	text := "--message --author --grep --format --pretty --since --until --date"
	if among(sub, "commit tag merge stash notes") {
		text = gitText
	} else if among(sub, "log grep") {
		text += " -S -G -e"
	}
	o := split(global.operands[1:], text+" --output --file --exec --upload-pack --receive-pack", false)
	c.resolved(o, text)
	c.write(o.values("--output")...)
	c.read(o.values("--file")...)
	if o.has("--exec --upload-pack --receive-pack --open-files-in-pager --template --unsafe-paths") ||
		sub == "rebase" && o.has("-x") || sub == "grep" && o.has("-O") || sub == "clone" && o.has("-u -c --config") || sub == "archive" && o.has("--remote") {
		c.altered = true
		c.raise(Unknown, "has git run another program")
	}
	switch {
	case among(sub, gitReads):
		c.gitRead(sub, o)
	case among(sub, gitChanges):
		c.gitChange(sub, o)
	case among(sub, "push send-email send-pack"):
		c.raise(Leaves, "sends commits to another machine")
		c.Destinations = append(c.Destinations, texts(o.operands[:min(1, len(o.operands))])...)
	case among(sub, "fetch pull clone ls-remote"):
		c.gitFetch(sub, o)
	case among(sub, "filter-branch filter-repo update-ref prune replace"):
		c.raise(Destroys, "rewrites or discards history")
	default:
		c.mention(o.operands)
		c.raise(Unknown, "runs git "+sub+", whose effects are not known")
	}
}

func (c *call) gitRead(sub string, o options) {
	if sub == "ls-files" && o.only("-z -m -c") && len(o.operands) < 2 || sub == "diff" && o.has("--name-only") {
		c.prints = []word{{text: ".", kind: loose, tree: true}}
	}
	if sub == "merge-base" || sub == "rev-parse" && o.only("--short") && o.operand(0) == "HEAD" && len(o.operands) == 1 {
		c.prints = []word{number()}
	}
	if !among(sub, "diff show blame annotate grep cat-file log") {
		return
	}
	files := o.operands
	if sub == "grep" {
		_, files = expression(o, "-e")
	}
	for _, file := range files {
		if _, inCommit, ok := strings.Cut(file.text, ":"); ok && !strings.HasPrefix(file.text, ":(") {
			file.text = inCommit
		}
		c.readTree(file)
	}
	c.read(o.values("--contents")...)
}

func (c *call) gitChange(sub string, o options) {
	verb := o.operand(0)
	listing := len(o.operands) == 0 || o.has("-l --list --contains --merged --no-merged --points-at")
	switch {
	case among(sub, "branch tag") && listing && !o.has("-d -D --delete -u --set-upstream-to --unset-upstream"),
		among(sub, "stash worktree notes submodule") && among(verb, "list show status"),
		sub == "remote" && (verb == "" || verb == "get-url"),
		sub == "reflog" && !among(verb, "expire delete drop"),
		sub == "symbolic-ref" && len(o.operands) == 1 && !o.has("-d --delete"),
		sub == "clean" && o.has("-n --dry-run") && o.only("-n --dry-run -d -x -X -f"):
		return
	case sub == "config":
		c.gitConfig(o)
		return
	}
	c.raise(Changes, "")
	if !c.inProject(word{text: "."}) {
		c.write(word{text: ".git"})
	}
	// One operand of checkout may be a branch or a file; a file's name nearly always has a dot.
	restores := o.has("-- --ours --theirs -p --pathspec-from-file") || len(o.operands) > 1 && !o.has("-b -t --track") ||
		!o.has("-b") && (strings.HasSuffix(verb, "/") || strings.Contains(verb, "*") || strings.Contains(verb, ".") && !strings.ContainsAny(verb[len(verb)-1:], "0123456789"))
	switch {
	case sub == "reset" && o.has("--hard --merge"),
		sub == "checkout" && (restores || o.has("-f --force -B")),
		sub == "switch" && o.has("-f --force --discard-changes -C"),
		sub == "restore" && (!o.has("-S --staged") || o.has("-W --worktree")),
		sub == "stash" && among(verb, "drop clear"),
		among(sub, "rm worktree mv") && o.has("-f --force") && !o.has("--cached"),
		sub == "clean":
		c.raise(Destroys, "discards work that is not committed")
	case sub == "branch" && o.has("-D -M -C -f --force"), sub == "tag" && o.has("-d --delete -f --force"), sub == "reflog", sub == "gc" && o.has("--prune"):
		c.raise(Destroys, "rewrites or discards history")
	case sub == "remote" && verb != "show":
		c.raise(Unknown, "changes where git sends commits")
	case sub == "bisect" && verb == "run", sub == "submodule" && verb == "foreach":
		c.raise(Unknown, "has git run another program")
		c.inner(join(o.operands[1:]), c.subshell())
	case sub == "submodule" && !among(verb, "update init sync"):
		c.raise(Unknown, "changes where git fetches code from")
	}
	switch {
	case among(sub, "mv rm restore") && !o.has("--cached --staged"), sub == "checkout" && restores, sub == "init":
		c.write(slices.DeleteFunc(slices.Clone(o.operands), func(w word) bool { return w.text == "." })...)
	case among(sub, "add apply am commit"):
		c.read(o.operands...)
	case among(sub, "archive format-patch") && o.has("-o"):
		c.write(o.operands...)
	}
}

func (c *call) gitConfig(o options) {
	operands := o.operands
	if among(o.operand(0), "get list set") {
		operands = operands[1:]
	}
	if o.has("-f") {
		c.read(operands...)
	}
	if len(operands) < 2 && !o.has("-e --edit --unset --unset-all --remove-section") && o.operand(0) != "edit" || o.has("--get --get-all --get-regexp") {
		return
	}
	c.raise(Changes, "")
	if len(operands) == 0 || !o.only("--local") || !among(strings.ToLower(operands[0].text), gitSettings) {
		c.raise(Unknown, "changes git's settings, which can make it run other programs")
	}
}

// gitFetch lets a repository's own remotes pass. An address is a download like any other.
func (c *call) gitFetch(sub string, o options) {
	if sub != "ls-remote" {
		c.raise(Changes, "")
	}
	for i, operand := range o.operands {
		if strings.Contains(operand.text, "::") {
			c.raise(Unknown, "has git run another program")
		}
		host, _, remote := strings.Cut(operand.text, ":")
		if remote && (strings.Contains(operand.text, "://") || strings.ContainsAny(host, "@.") || i == 0) {
			c.Destinations, c.Downloads = append(c.Destinations, operand.text), true
			if sub == "clone" {
				c.write(rest(o.operands, i+1)...)
			}
		}
	}
	if sub == "clone" && !c.Downloads {
		c.readTree(o.operands...)
		c.write(rest(o.operands, 1)...)
	}
}
