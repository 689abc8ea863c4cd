package shell

import (
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A fetcher lists the options of curl or wget. With any other, the request is more than a plain download.
type fetcher struct {
	plain, text, writes string
	sends               string // options whose value goes to the server
}

func fetcherFor(name string) fetcher {
	if name == "wget" {
		return fetcher{
			plain:  "-q -c -S -N --quiet --continue --spider --no-verbose --show-progress",
			text:   "-T -t --timeout --tries --method",
			writes: "-O -o -P --output-document --directory-prefix",
			sends:  "--post-data --post-file --body-data --body-file --header --user --password -U --user-agent -i --input-file",
		}
	}
	return fetcher{
		plain:  "-s -S -L -f -I -i -v -O -k -# --silent --show-error --location --fail --head --include --verbose --compressed --remote-name --insecure",
		text:   "-m -X -w --max-time --connect-timeout --retry --request --write-out --url",
		writes: "-o -D --output --dump-header",
		sends: "-d -F -T -H -u -b -A -e --data --data-raw --data-binary --data-ascii --data-urlencode --json --form --form-string --upload-file " +
			"--header --user --cookie --user-agent --referer --url-query",
	}
}

// fetch handles curl and wget. A plain download only reads, and taints; anything that carries data leaves.
func (c *call) fetch() {
	f := fetcherFor(c.name)
	valued := f.text + " " + f.writes + " " + f.sends
	o := c.parse(valued)
	c.Downloads = true
	c.write(o.values(f.writes)...)
	for _, sent := range o.values(f.sends) {
		if !among(strings.ToLower(sent.text), "accept:* content-type:*") {
			c.raise(Leaves, "sends data to another machine")
		}
		if _, file, ok := strings.Cut(strings.ReplaceAll(sent.text, "=<", "=@"), "@"); ok {
			file, _, _ = strings.Cut(file, ";")
			home, tail := c.w.tilde(file, c.st)
			c.read(sent.with(home.text + tail))
		}
	}
	c.read(o.values("-T --upload-file --post-file --body-file -i --input-file")...)
	if slices.ContainsFunc(o.values("-X --request --method"), func(m word) bool { return !among(m.text, "GET HEAD") }) {
		c.raise(Leaves, "asks another machine to change something")
	}
	if slices.ContainsFunc(c.args, func(a word) bool { return a.kind >= loose }) {
		c.altered = true
		c.raise(Leaves, "sends text that is only known when the script runs")
	}
	format := join(o.values("-w --write-out")).text
	if !o.only(valued+" "+f.plain) || strings.Contains(format, "%output") || strings.Contains(format, "@") {
		c.mention(c.args)
		c.raise(Leaves, "gives "+c.name+" an option that may send data or connect elsewhere")
	}
	for _, address := range append(o.values("--url"), o.operands...) {
		c.request(address, o.has("-O --remote-name") && c.name == "curl" || c.name == "wget" && !o.has("-O --output-document --spider"))
	}
}

func (c *call) request(address word, saves bool) {
	text := address.text
	if !strings.Contains(text, "://") && !strings.HasPrefix(strings.ToLower(text), "file:") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err == nil && u.Scheme == "file":
		c.read(address.with(u.Path))
		c.raise(Unknown, "reads a local file through its address")
		return
	case err != nil || !among(u.Scheme, "http https") || u.User != nil:
		c.raise(Leaves, "talks to another machine")
	case saves:
		c.write(address.with(path.Base("index.html" + strings.TrimSuffix(u.Path, "/"))))
	}
	if err == nil && c.Effect != Leaves {
		if ip, err := netip.ParseAddr(u.Hostname()); u.Hostname() == "localhost" || err == nil && ip.IsLoopback() {
			return
		}
	}
	c.Destinations = append(c.Destinations, address.text)
}

// remote handles the programs that take a host as an operand.
func (c *call) remote() {
	o := c.parse("-i -o -F -J -L -R -e --exclude --rsh")
	if !among(c.name, "scp rsync") {
		o = split(c.args, "-p -i -o -F -J -L -R -D -l -w -c", true)
	}
	c.resolved(o, "")
	var hosts []string
	for i, operand := range o.operands {
		host, _, isRemote := strings.Cut(operand.text, ":")
		switch {
		case !among(c.name, "scp rsync"):
			if i == 0 {
				hosts = append(hosts, operand.text)
			}
		case isRemote && !strings.Contains(host, "/"):
			hosts = append(hosts, host)
		case i == len(o.operands)-1:
			c.write(operand)
		default:
			c.readTree(operand)
		}
	}
	if hosts == nil && c.name == "rsync" && o.only("-a -v -r -z -h -n -P --archive --exclude --progress --dry-run") {
		return
	}
	c.raise(Leaves, "talks to another machine")
	c.Downloads = true
	// These options reach a machine other than the operand.
	if !o.has("-o -F -J -L -R -e --rsh -x") {
		for _, host := range hosts {
			c.Destinations = append(c.Destinations, host[strings.LastIndexByte(host, '@')+1:])
		}
	}
}
