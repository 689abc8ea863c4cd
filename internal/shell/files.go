package shell

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// expression separates a filter's own program, given first or through the options in flags, from the files after it.
func expression(o options, flags string) (programs, files []word) {
	if o.has(flags) || len(o.operands) == 0 {
		return o.values(flags), o.operands
	}
	return o.operands[:1], o.operands[1:]
}

func (c *call) grep() {
	const text = "-e --regexp -A -B -C -m --max-count --exclude --exclude-dir --context"
	valued := text + " -f --file --include"
	recursive := c.name == "rg" || c.name == "ag"
	if recursive {
		valued += " -g --glob -t --type -T --type-not --pre --hostname-bin --pager"
	}
	o := c.parse(valued)
	_, files := expression(o, "-e --regexp -f --file --files")
	c.resolved(o, text)
	c.read(o.values("-f --file")...)
	if o.has("--pre --hostname-bin --pager") {
		c.raise(Unknown, "has "+c.name+" run another program")
	}
	piped := len(files) == 0
	if recursive = recursive || o.has("-r -R --recursive --dereference-recursive -d --directories"); !recursive {
		c.read(files...)
	} else {
		if piped {
			files = []word{{text: "."}}
		}
		c.readTree(files...)
		for _, name := range o.values("--include -g --glob") {
			if !strings.HasPrefix(name.text, "!") {
				c.read(files[0].with(files[0].text + "/" + name.text))
			}
		}
	}
	switch {
	case o.has("-l -L --files") && len(files) > 0:
		for _, file := range files {
			c.prints = append(c.prints, word{text: file.text, kind: max(file.kind, loose), tree: true})
		}
	case piped && !recursive && o.only("-v -i -E -F -e -z"):
		c.prints = c.listed()
	}
}

func (c *call) fd() {
	o := c.parse("-e -t -E -d")
	c.resolved(o, "")
	if o.has("-x -X --exec --exec-batch") {
		c.raise(Unknown, "runs a command on the files that it finds")
		at := slices.IndexFunc(c.args, func(a word) bool { return among(a.text, "-x -X --exec --exec-batch") })
		if at >= 0 && at+1 < len(c.args) {
			c.nested(append(slices.Clone(c.args[at+1:]), unresolved("{}")), "")
		}
	}
}

// plainSed matches sed scripts that only select, print, delete and substitute: no e, r or w, which run commands
// and open files. A bracket may hold the delimiter in some seds and not in others, so it must not hold one here.
var plainSed = sync.OnceValue(func() *regexp.Regexp {
	part := func(d string) string { return `(?:\\.|\[[^\]` + d + `\n]*\]|[^\\\[` + d + `\n])*` + d }
	address := `(?:\d+(?:~\d+)?|\$|\+\d+|/` + part("/") + `I?)`
	commands := []string{`[pdqnNDPGHhgx={}]`, `[aic][\\ ][^\n]*(?:\n|$)`}
	for _, d := range []string{"/", `\|`, "#", ",", ":", "@"} {
		commands = append(commands, `[sy]`+d+part(d)+`(?:\\.|[^\\`+d+`\n])*`+d+`[gpiImM\d]*`)
	}
	return regexp.MustCompile(`^(?:[\s;]*(?:` + address + `(?:,` + address + `)?)?\s*!?\s*(?:` + strings.Join(commands, "|") + `))*[\s;]*$`)
})

func (c *call) sed() {
	// BSD sed takes the suffix for -i as a word of its own, and GNU sed attached.
	var args []word
	for i, a := range c.args {
		if strings.HasPrefix(a.text, "-i") && !strings.Contains(a.text, "/") {
			a.text = "-i"
		}
		if a.text != "" || i == 0 || c.args[i-1].text != "-i" {
			args = append(args, a)
		}
	}
	o := split(args, "-e --expression -f --file", false)
	scripts, files := expression(o, "-e --expression -f --file")
	c.resolved(o, "")
	if o.has("-f --file") || slices.ContainsFunc(scripts, func(s word) bool { return !plainSed().MatchString(s.text) }) {
		c.mention(scripts)
		c.raise(Unknown, "has a sed script that may run commands or open other files")
	}
	c.read(files...)
	if o.has("-i -I --in-place") {
		c.write(files...)
	}
}

// activeAwk matches what lets an awk program run commands or open files.
var activeAwk = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)system|getline|ARGV|ENVIRON|@|\bprintf?\b.*(?:>|[^|]\|[^|])`)
})

func (c *call) awk() {
	o := c.parse("-F -v")
	scripts, files := expression(o, "")
	c.resolved(o, "-F -v")
	if !o.only("-F -v") || activeAwk().MatchString(join(scripts).text) {
		c.mention(scripts)
		c.raise(Unknown, "has an awk program that may run commands or open other files")
	}
	c.read(files...)
}

func (c *call) jq() {
	var args []word
	for i := 0; i < len(c.args); i++ {
		if among(c.args[i].text, "--arg --argjson") && i+2 < len(c.args) && !c.args[i+1].splits && !c.args[i+2].splits {
			i += 2
			continue
		}
		args = append(args, c.args[i])
	}
	c.args = args
	o := c.parse("-f --from-file --indent")
	filters, files := expression(o, "-f --from-file --rawfile --slurpfile")
	c.resolved(o, "")
	c.read(append(o.values("-f --from-file"), files...)...)
	if c.name == "yq" && strings.Contains(join(o.operands).text, "load") {
		c.mention(filters)
		c.raise(Unknown, "has an expression that may open other files")
	}
	if o.has("-i --inplace --in-place") {
		c.write(files...)
	}
}

// copy handles cp, mv, ln and install.
func (c *call) copy() {
	o := c.parse("-t --target-directory -m -S")
	c.resolved(o, "")
	c.raise(Changes, "")
	sources, targets := o.operands, o.values("-t --target-directory")
	if last := len(sources) - 1; targets == nil && last > 0 {
		sources, targets = sources[:last], sources[last:]
	} else if targets == nil {
		targets = []word{{text: "."}}
	}
	c.readTree(sources...)
	for _, target := range targets {
		if !c.w.spend(len(sources)) {
			return
		}
		// Unless it is plainly a folder, the target may be the new name or the folder to put it in.
		if base := path.Base(target.text); !strings.HasSuffix(target.text, "/") && base != "." && base != ".." {
			c.write(target)
		}
		for _, source := range sources {
			c.write(target.with(target.text + "/" + path.Base(source.text)))
		}
		if target.text == "/dev/null" && c.name == "mv" {
			c.raise(Destroys, "discards files")
		}
	}
	// A link is a second name through which the source can be written.
	if c.name == "mv" || c.name == "ln" || o.has("-l -s --link --symbolic-link -d") {
		c.write(sources...)
	}
	if slices.Contains(texts(sources), "/dev/null") {
		c.raise(Destroys, "empties a file")
	}
}

func (c *call) chmod() {
	o := c.parse("")
	c.resolved(o, "")
	c.write(rest(o.operands, 1)...)
	if !o.only("-v") || !among(o.operand(0), "+x u+x a+x ug+x u+w 755 0755 644 0644 600 0600 700") {
		c.write(o.operands...)
		c.raise(Destroys, "changes who may use files")
	}
}

func (c *call) dd() {
	c.resolved(options{}, "")
	c.raise(Destroys, "overwrites data in place")
	for _, a := range c.args {
		name, value, _ := strings.Cut(a.text, "=")
		home, tail := c.w.tilde(value, c.st)
		switch file := a.with(home.text + tail); name {
		case "if":
			c.read(file)
		case "of":
			c.write(file)
		}
	}
}

// archive handles tar and zip.
func (c *call) archive() {
	args := slices.Clone(c.args)
	if c.name == "tar" && len(args) > 0 && !isFlag(args[0].text) {
		args[0].text = "-" + args[0].text
	}
	const valued = "-f --file -C --directory --exclude --strip-components"
	o := split(args, valued, false)
	c.resolved(o, "")
	archives, members := o.values("-f --file"), o.operands
	known := valued + " -c -x -t -z -j -J -a -v -p --create --extract --list --gzip --verbose"
	if c.name == "zip" {
		archives, members = expression(o, "")
		known = "-r -q -9 -j -x"
	}
	if !o.only(known) || strings.Contains(join(archives).text, ":") {
		c.mention(c.args)
		c.raise(Unknown, "gives "+c.name+" an option that is not known")
	}
	if c.name == "zip" || o.has("-c --create") {
		c.write(archives...)
	} else {
		c.read(archives...)
	}
	for _, dir := range o.values("-C --directory") {
		c.st = c.st.merge(c.st.enter(dir))
		if o.has("-x --extract") {
			c.write(dir)
		}
	}
	if o.has("-x --extract") && c.name == "tar" {
		c.write(members...)
		if c.raise(Changes, ""); !o.has("-C --directory") && !c.inProject(word{text: "."}) {
			c.write(word{text: "."})
		}
	} else if !o.has("-t --list") {
		c.readTree(members...)
	}
}
