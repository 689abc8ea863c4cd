package shell

import (
	"path"
	"slices"
	"strings"
	"sync"
)

// A role says what a program does with its operands.
type role int

const (
	readsFiles role = iota
	readsTrees
	plainText // they name no file whose contents it shows or changes
	writesFiles
	writesLast // it reads all but the last
	taskNames
)

// A program is what is known of a program or one of its subcommands. Lists of options are separated by spaces.
type program struct {
	effect    Effect
	why       string
	operands  role
	downloads bool
	text      string // options whose value is not a file
	reads     string // options whose value is a file that it reads
	writes    string // options whose value is a file that it writes
	runs      string // options that make it run another program, or read the names of files from elsewhere
	fixes     string // options that make it rewrite its operands
}

func (p program) valued() string { return p.text + " " + p.reads + " " + p.writes + " " + p.runs }

// programs maps a name, or a name and subcommands, to what it does. The longest match counts.
var programs = sync.OnceValue(func() map[string]program {
	table := map[string]program{}
	for _, row := range slices.Concat(fileTools(), buildTools(), remoteTools()) {
		for entry := range strings.SplitSeq(row.names, ",") {
			// "go vet|build" is short for "go vet, go build".
			entry = strings.TrimSpace(entry)
			at := strings.LastIndexByte(entry, ' ') + 1
			for last := range strings.SplitSeq(entry[at:], "|") {
				table[entry[:at]+last] = row.program
			}
		}
	}
	return table
})

type row struct {
	names string
	program
}

func fileTools() []row {
	return []row{
		{`echo|true|false|:|pwd|whoami|id|groups|uname|arch|nproc|uptime|sleep|seq|expr|basename|dirname|realpath|readlink|which|whereis|type,
		  ls|stat|du|df|free|ps|pgrep|top|lsof|netstat|tty|locale|getconf|tr|yes|wait|jobs|clear|printenv|cal|sw_vers|lscpu|ulimit|umask|dirs|test|[|printf`,
			program{effect: Reads, operands: plainText}},
		{`cat|tac|nl|rev|od|hexdump|strings|cmp|comm|join|paste|column|fold|fmt|expand|unexpand|more|zcat|bzcat|xzcat|bc|nm|objdump|readelf|size,
		  md5|md5sum|sha1sum|sha256sum|sha512sum|shasum|cksum|b2sum|cloc|tokei|shellcheck|hadolint|yamllint|actionlint`, program{effect: Reads}},
		{"head|tail", program{effect: Reads, text: "-n -c --lines --bytes"}},
		{"cut", program{effect: Reads, text: "-d -f -c -b"}},
		{"wc|file", program{effect: Reads, runs: "--files0-from"}},
		{"less|bat", program{effect: Reads, runs: "--pager -o -O"}},
		{"base64|base32|iconv|shuf", program{effect: Reads, writes: "-o --output"}},
		{"sort", program{effect: Reads, text: "-k -t", writes: "-o --output", runs: "--compress-program --files0-from"}},
		{"diff", program{effect: Reads, operands: readsTrees}},
		{"tree", program{effect: Reads, operands: plainText, text: "-L -I -P", writes: "-o"}},
		{"date", program{effect: Reads, operands: plainText, text: "-d", reads: "-f --file", runs: "-s --set"}},
		{"uniq|xxd", program{effect: Reads, operands: writesLast, text: "-f -s -w -l -c"}},
		{"mkdir|touch|rmdir|tee", program{effect: Reads, operands: writesFiles, text: "-m"}},
		{"mktemp", program{effect: Changes, operands: plainText}},
		{"gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd|dos2unix", program{effect: Changes, operands: writesFiles, writes: "-o"}},
		{"unzip", program{effect: Changes, writes: "-d"}},
		{"patch", program{effect: Changes, operands: writesFiles, text: "-p", reads: "-i --input", writes: "-o --output -d --directory"}},
		{"rm|unlink|shred|srm|trash", program{effect: Destroys, why: "deletes files", operands: writesFiles}},
		{"truncate", program{effect: Destroys, why: "cuts files short", operands: writesFiles, text: "-s --size"}},
		{"chown|chgrp|chattr|setfacl", program{effect: Destroys, why: "changes who may use files", operands: writesFiles}},
		{"mkfs|mkswap|fdisk|sfdisk|parted|wipefs|diskutil|mount|umount", program{effect: Destroys, why: "changes a disk"}},
		{"kill|pkill|killall", program{effect: Destroys, why: "ends processes", operands: plainText}},
		{"shutdown|reboot|halt|poweroff|systemctl|service|launchctl|crontab|at|iptables|ufw|useradd|userdel|usermod|passwd",
			program{effect: Destroys, why: "changes the system"}},
		{"systemctl status|is-active|list-units", program{effect: Reads, operands: plainText, runs: "-H --host"}},
	}
}

func buildTools() []row {
	const goRuns = "-exec -toolexec -vettool --exec --toolexec --vettool"
	return []row{
		{"go version|list|doc|help|env, go mod graph|why|verify", program{effect: Reads, text: "-f", runs: "-w -u " + goRuns}},
		{"go build|test|vet|fmt|fix|generate|run|work, go mod tidy|download|init|edit|vendor, go tool cover|pprof",
			program{effect: Changes, text: "-run -bench -tags -ldflags -count -timeout", writes: "-o -coverprofile -cpuprofile", runs: goRuns}},
		{"gofmt|goimports|gofumpt|shfmt|clang-format|prettier|eslint|biome|stylelint",
			program{effect: Changes, fixes: "-w -i --write --fix", writes: "-o --output-file"}},
		{"black|isort|rustfmt, ruff format", program{effect: Changes, operands: writesFiles, text: "-l --line-length"}},
		{`golangci-lint|staticcheck|govulncheck|tsc|jest|vitest|mocha|webpack|esbuild|rollup|pytest|unittest|py_compile|compileall|json.tool|venv,
		  mypy|pyright|ruff|flake8|pylint|rspec|rubocop|phpunit|ctest|javac|rustc|protoc, coverage report|html|xml, pre-commit run,
		  playwright test, vite build, next build|lint|dev, ng build|test|lint, swift build|test, zig build|test, mix compile|test|format,
		  dotnet build|test|restore|format|run, deno test|lint|fmt|check, flutter test|analyze|build, dart test|analyze|format, bazel build|test|query,
		  terraform fmt|validate, helm lint|template, meson setup|compile|test`,
			program{effect: Changes, text: "-k -m -t --grep", writes: "-o --outDir --outfile --basetemp --junitxml"}},
		{"gcc|g++|cc|c++|clang|clang++", program{effect: Changes, writes: "-o", runs: "-wrapper -fplugin"}},
		{"cmake", program{effect: Changes, writes: "-B --build", runs: "-E -P --install"}},
		{"cargo build|b|test|t|check|c|clippy|fmt|doc|bench|run|tree|metadata|clean|nextest|fetch|init|new|update",
			program{effect: Changes, text: "-p --features --target", writes: "--target-dir", runs: "--config"}},
		{"make|gmake|ninja|just|task|rake|tox|nox|mvn|mvnw|gradle|gradlew|sbt",
			program{effect: Changes, operands: taskNames, reads: "-C -f --file --directory", runs: "--eval -E --command --execute"}},
		{"npm test|t|start|ci|version|dedupe, pnpm test|build|lint|typecheck|dev|start|format, yarn test|build|lint|typecheck|dev|start|format, bun test|build",
			program{effect: Changes, runs: "--script-shell --registry --node-options"}},
		{"npm run|run-script, pnpm run, yarn run, bun run, deno task, composer run|test",
			program{effect: Changes, operands: taskNames, runs: "--script-shell --node-options"}},
		{"npm ls|list|outdated|audit|explain|root, pnpm ls|list|outdated|why, yarn list|why, pip list|show|freeze|check, uv tree, uv pip list|show|freeze, poetry show|check, brew list",
			program{effect: Reads, operands: plainText, runs: "--registry --index-url -i --python"}},
		{"uv sync|lock|venv|build, poetry install|lock|build, bundle install|check, composer install", program{effect: Changes, runs: "--index --index-url --default-index"}},
		{"docker ps|images|logs|version|info, docker compose ps|logs, docker-compose ps|logs, docker image ls, docker container ls",
			program{effect: Reads, operands: plainText}},
		{"docker build, docker compose build, docker-compose build", program{effect: Changes, operands: readsTrees, text: "-t --tag", reads: "-f --file", runs: "--push --output -o --secret --ssh --cache-to"}},
		{"docker rm|rmi|kill|stop, docker system|volume|image|container|network, docker compose down|rm, docker-compose down|rm, dropdb",
			program{effect: Destroys, why: "removes containers or their data"}},
	}
}

func remoteTools() []row {
	return []row{
		{`npm publish|unpublish|deprecate|login|owner|dist-tag, pnpm publish, yarn publish|npm, bun publish, cargo publish|yank|login, twine, uv publish,
		  poetry publish, gem push, docker push|login, podman push, dotnet nuget, goreleaser`, program{effect: Leaves, why: "publishes to a registry"}},
		{`go get|install, cargo add|install, gem install, brew install|upgrade, apt|apt-get|dnf|yum|apk|pacman|conda|pipx|uvx, uv add|tool, poetry add,
		  bundle add, composer require, pnpm dlx, yarn dlx, docker pull`,
			program{effect: Leaves, why: "fetches and runs code from a registry", downloads: true}},
		{"aws|gcloud|gsutil|az|kubectl|helm|terraform|tofu|pulumi|ansible|ansible-playbook|vercel|netlify|heroku|fly|flyctl|firebase|wrangler|rclone|stripe|glab|gh",
			program{effect: Leaves, why: "acts on a remote service"}},
		{"psql|mysql|mongosh|redis-cli", program{effect: Leaves, why: "acts on a database"}},
		{"mail|mailx|sendmail|mutt|swaks", program{effect: Leaves, why: "sends mail"}},
		{"ftp|sftp|socat|http|https|xh|aria2c|lynx|w3m|ngrok|cloudflared|nmap, openssl s_client",
			program{effect: Leaves, why: "talks to another machine", downloads: true}},
		{"gh pr view|list|diff|checks|status, gh issue view|list|status, gh run view|list|watch, gh repo view, gh release view|list, gh workflow list|view, gh search, npm view|info|search",
			program{effect: Reads, operands: plainText, downloads: true, runs: "--registry --hostname"}},
	}
}

// classify judges any command that is not a builtin.
func (c *call) classify() {
	if wr, ok := wrapperFor(c.name); ok {
		c.unwrap(wr)
		return
	}
	c.forbid()
	if len(c.args) == 1 && c.args[0].kind == exact && among(c.args[0].text, "--version --help") && c.familiar() {
		return
	}
	if len(c.args) == 1 && among(c.name+c.args[0].text, "npm-v pnpm-v yarn-v java-version") || len(c.args) == 0 && c.name == "hostname" {
		return
	}
	if sub, ok := strings.CutPrefix(c.name, "git-"); ok {
		c.replace(append([]word{{text: "git"}, {text: sub}}, c.args...), "runs one of git's own programs directly")
		return
	}
	if handle := c.handler(); handle != nil {
		handle()
	} else if !c.lookUp() {
		c.unknown()
	}
}

// familiar reports whether the program is known to print its version or help when asked.
func (c *call) familiar() bool {
	p, ok := programs()[c.name]
	return ok && p.effect != Destroys || c.handler() != nil || among(c.name, "go cargo docker java rustup uv poetry dotnet deno")
}

func (c *call) unknown() {
	c.mention(c.args)
	c.resolved(options{}, "")
	if program := c.words[0]; strings.Contains(program.text, "/") && c.inProject(program) && routine(c.name) {
		c.tasks(c.args)
		return
	}
	c.raise(Unknown, "runs "+c.Args[0]+" in a way whose effects are not known")
}

func (c *call) handler() func() {
	switch c.name {
	case "sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh", "su", "runuser", "script":
		return c.shell
	case "watch":
		return c.watch
	case "xargs":
		return c.xargs
	case "find":
		return c.find
	case "fd", "fdfind":
		return c.fd
	case "git":
		return c.git
	case "grep", "egrep", "fgrep", "zgrep", "rg", "ag":
		return c.grep
	case "sed", "gsed":
		return c.sed
	case "awk", "gawk", "mawk":
		return c.awk
	case "jq", "yq":
		return c.jq
	case "cp", "mv", "ln", "install":
		return c.copy
	case "chmod":
		return c.chmod
	case "dd":
		return c.dd
	case "tar", "zip":
		return c.archive
	case "curl", "wget":
		return c.fetch
	case "ssh", "scp", "rsync", "nc", "ncat", "netcat", "telnet", "ping", "dig", "nslookup", "host":
		return c.remote
	case "python", "node", "ruby", "perl", "php", "tsx", "ts-node":
		return c.interpreter
	case "npm", "pnpm", "yarn", "bun", "npx", "bunx", "pip", "uv", "poetry", "pipenv", "bundle":
		return c.packages
	}
	return nil
}

// subcommand returns the arguments from the first subcommand on. It reports false if an option before that is not
// known, since the word after it might be its value.
func (c *call) subcommand() ([]word, bool) {
	const dirs = "-C --prefix --cwd --dir --directory --project"
	const valued = dirs + " --filter -F --workspace"
	args := c.args
	if len(args) > 0 && strings.HasPrefix(args[0].text, "+") { // cargo +nightly
		args = args[1:]
	}
	o := split(args, valued, true)
	if !o.only(valued + " -s -q -r --silent --quiet --verbose --offline --recursive --locked") {
		return args, false
	}
	for _, dir := range o.values(dirs) {
		c.read(dir)
	}
	return o.operands, true
}

// lookUp judges the command by the table, and reports whether it is in there.
func (c *call) lookUp() bool {
	p, found := programs()[c.name]
	if strings.HasPrefix(c.name, "mkfs.") {
		p, found = programs()["mkfs"]
	}
	args := c.args
	probe := *c
	probe.Command = &Command{}
	if sub, ok := probe.subcommand(); ok {
		for n := min(2, len(sub)); n > 0; n-- {
			if longer, ok := programs()[c.name+" "+join(sub[:n]).text]; ok {
				p, found, args = longer, true, sub[n:]
				break
			}
		}
	}
	if found {
		c.apply(p, args)
	}
	return found
}

func (c *call) apply(p program, args []word) {
	o := split(args, p.valued(), false)
	c.raise(p.effect, p.why)
	c.Downloads = c.Downloads || p.downloads
	c.read(o.values(p.reads)...)
	c.write(o.values(p.writes)...)
	if o.has(p.runs) {
		c.raise(Unknown, "has an option that makes "+c.name+" do more than it usually does")
	}
	if p.operands != plainText || p.valued() != "   " || p.downloads {
		c.resolved(o, p.text)
	}
	if p.operands != plainText {
		for _, f := range o.flags {
			if f.value != nil && !among(f.name, p.text+" "+p.writes) {
				c.mention([]word{*f.value})
			}
		}
	}
	if o.has(p.fixes) {
		p.operands = writesFiles
	}
	switch p.operands {
	case plainText:
	case readsFiles:
		c.read(o.operands...)
		if p.effect == Leaves {
			c.mention(o.operands)
		}
	case readsTrees:
		c.readTree(o.operands...)
	case writesFiles:
		c.write(o.operands...)
	case writesLast:
		c.read(o.operands...)
		c.write(rest(o.operands, 1)...)
	case taskNames:
		c.runTasks(o)
	}
	c.foresee(o)
}

func (c *call) runTasks(o options) {
	for _, file := range o.values("-C -f --file --directory") {
		if !c.inProject(file) || file.text == "-" {
			c.raise(Unknown, "runs tasks from outside the working folder")
		}
	}
	for _, operand := range o.operands {
		if name, value, ok := strings.Cut(operand.text, "="); ok && (harmful(name, operand.with(value)) || strings.ContainsAny(operand.text, "$`;|&!")) {
			c.raise(Unknown, steering(name))
		}
		if operand.text == "install" && among(c.name, "make gmake ninja") {
			c.raise(Destroys, "installs files outside the working folder")
		}
	}
	c.mention(o.operands)
	c.tasks(o.operands)
}

// foresee notes what a command prints, where that is a list of files or other words that can be bounded.
func (c *call) foresee(o options) {
	switch c.name {
	case "echo":
		if len(o.flags) == 0 && !strings.Contains(join(c.args).text, `\`) {
			c.prints = c.args
		}
	case "pwd":
		c.prints = []word{c.w.variable("PWD", c.st)}
	case "mktemp":
		if len(o.operands) == 0 && o.only("-d") {
			c.prints = []word{{text: "/tmp/tmp.XXXXXX", kind: loose}}
		}
	case "nproc":
		c.prints = []word{number()}
	case "seq", "wc":
		if c.name == "seq" && len(o.flags) == 0 || c.name == "wc" && len(o.operands) == 0 && o.only("-l -c -w") {
			c.prints = []word{number()}
		}
	case "date":
		if format := strings.TrimPrefix(o.operand(0), "+"); len(o.operands) == 1 && strings.Trim(format, "%YmdHMSFs_-") == "" && !strings.HasPrefix(format, "-") {
			c.prints = []word{number()}
		}
	case "ls":
		if len(o.operands) == 0 && o.only("-1 -t -r") {
			c.prints = []word{{text: ".", kind: loose, tree: true}}
		}
	case "sort", "uniq", "head", "tail":
		if len(o.operands) == 0 && o.only("-n -r -u -z -0 -1 -2 -3 -4 -5 -6 -7 -8 -9") {
			c.prints = c.listed()
		}
	case "go":
		if o.operand(0) != "" && c.args[0].text == "run" && (strings.Contains(o.operand(0), "@") || !c.inProject(o.operands[0])) {
			c.raise(Unknown, "runs code from outside the working folder")
		}
	case "printenv":
		if slices.ContainsFunc(c.Args, func(a string) bool { return strings.HasPrefix(a, "COUNTERSIGN_") }) {
			c.Forbidden = ownEnvironment
		}
	}
}

// listed returns the files that the previous command of a pipe lists, for a filter that passes whole lines on.
func (c *call) listed() []word {
	if slices.ContainsFunc(c.f.stdin.words, func(w word) bool { return w.kind != loose }) {
		return nil
	}
	return c.f.stdin.words
}

// forbid marks the commands that would let an agent change its own guard or print a credential.
func (c *call) forbid() {
	line := strings.Join(texts(c.parse("").operands), " ") + " "
	mentionsUs := slices.ContainsFunc(c.args, func(a word) bool { return strings.Contains(strings.ToLower(a.text), "countersign") })
	switch {
	case c.name == "countersign":
		if len(c.args) != 1 || !among(c.args[0].text, "version --version help --help") {
			c.Forbidden = "it runs Countersign's own commands, which are for a person"
		}
	case c.name == "go" && strings.HasPrefix(line, "run ") && slices.ContainsFunc(c.args, func(a word) bool { return path.Base(a.text) == "countersign" }):
		c.Forbidden = "it runs Countersign's own commands, which are for a person"
	case among(c.name, "pkill killall systemctl launchctl kill") && mentionsUs:
		c.Forbidden = "it stops Countersign"
	case among(c.name, "claude codex gemini cursor-agent") && slices.ContainsFunc(c.Args, func(a string) bool {
		return among(a, "config mcp hooks --settings* --setting-sources* --bare --dangerously* --yolo")
	}):
		c.Forbidden = "it changes or avoids the settings that guard the agent"
	}
	const printCredentials = "gh auth token,git credential,aws configure get,aws configure export-credentials,gcloud auth print-," +
		"az account get-access-token,security find-,security dump-keychain,secret-tool lookup"
	for prefix := range strings.SplitSeq(printCredentials, ",") {
		if strings.HasPrefix(c.name+" "+line, prefix) {
			c.Forbidden = "it prints a credential"
		}
	}
}
