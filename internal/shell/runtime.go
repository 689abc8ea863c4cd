package shell

import (
	"slices"
	"strings"
)

// interpreter lets a project's own files run, as its tests may. Code given on the command line cannot be judged.
func (c *call) interpreter() {
	if at := slices.IndexFunc(c.args, func(a word) bool { return !among(a.text, "-u -B -O") }); c.name == "python" && at >= 0 && at+1 < len(c.args) && c.args[at].text == "-m" {
		c.tool(c.args[at+1:])
		return
	}
	o := split(c.args, "", true)
	switch {
	case len(o.operands) == 0 && len(o.flags) > 0 && o.only("-v -V") && c.f.stdin.text == nil && (c.name != "python" || o.only("-V")):
	case c.name == "node" && o.has("--test --check") && o.only("--test --check"):
		c.apply(program{effect: Changes}, c.args)
	case len(o.operands) > 0 && o.only("-u -B -O --enable-source-maps --no-warnings"):
		c.script(o.operands[0], o.operands[1:], true)
	default:
		c.raise(Unknown, "runs "+c.name+" code that cannot be checked")
	}
	if c.Effect == Unknown {
		c.mention(c.args)
		c.resolved(options{}, "")
		if c.f.stdin.text != nil {
			c.mention([]word{*c.f.stdin.text})
		}
	}
}

// tool judges a development tool that is run by name through a package manager or "python -m".
func (c *call) tool(words []word) {
	const tools = `tsc tsx ts-node jest vitest mocha eslint prettier biome stylelint playwright vite next ng webpack esbuild rollup
		pytest unittest py_compile compileall json.tool venv mypy pyright ruff flake8 pylint black isort coverage pip tox`
	why := ""
	if !among(words[0].text, tools) {
		why = "runs " + words[0].text + ", which is not a known development tool"
	}
	c.replace(words, why)
}

// packages handles package managers. Installing what the project already lists is everyday work; naming a new package is not.
func (c *call) packages() {
	if c.name == "npx" || c.name == "bunx" {
		c.runner(c.args, c.tool)
		return
	}
	sub, ok := c.subcommand()
	if !ok {
		c.unknown()
		return
	}
	if c.name == "uv" && len(sub) > 1 && sub[0].text == "pip" && sub[1].text == "install" {
		sub = sub[1:]
	}
	verb := options{operands: sub}.operand(0)
	switch {
	case among(verb, "install i add") && among(c.name, "npm pnpm yarn bun pip uv") || verb == "" && c.name == "yarn":
		o := split(rest(sub, 1), "-r --requirement -e --editable", false)
		c.resolved(o, "")
		c.raise(Changes, "")
		listed := o.values("-r --requirement -e --editable")
		c.read(listed...)
		foreign := slices.ContainsFunc(listed, func(w word) bool { return strings.Contains(w.text, ":") || !c.inProject(w) }) ||
			slices.ContainsFunc(o.operands, func(w word) bool { return w.text != "." })
		if foreign || !o.only("-r --requirement -e --editable -q --quiet --silent --frozen-lockfile --immutable --ignore-scripts --legacy-peer-deps --no-audit --no-fund --offline") {
			c.Downloads = true
			c.raise(Leaves, "fetches and runs code from a registry")
		}
	case verb == "exec" && among(c.name, "npm pnpm yarn"):
		c.runner(sub[1:], c.tool)
	case verb == "run" && among(c.name, "uv poetry pipenv"), verb == "exec" && c.name == "bundle":
		c.runner(sub[1:], func(words []word) { c.replace(words, "") })
	case !c.lookUp():
		if among(c.name, "pnpm yarn") && among(verb, "tsc jest vitest eslint prettier") {
			c.tool(sub)
		} else {
			c.unknown()
		}
	}
}

// runner passes the command after a runner's own options to run.
func (c *call) runner(args []word, run func([]word)) {
	o := split(args, "", true)
	if !o.only("-y --yes -q --no-install --frozen --locked --no-sync") || len(o.operands) == 0 {
		c.unknown()
		return
	}
	run(o.operands)
}
