package scrub

import (
	"bytes"
	"slices"
	"strings"
)

// The matchers here find secrets that have no shape of their own, by what stands around them.

// maxContext is how far before a secret they look.
const maxContext = 160

// valueStart returns where the value starts of a name that ends at i, as in
// name=value, name: value and "name": ["value"]. It is 0 if there is none.
func valueStart(text []byte, i int) int {
	assigned := false
	for range 16 {
		c, next := char(text, i)
		switch {
		case c == ':' || c == '=':
			assigned = true
		case c == ' ' || c == '\t' || c == ']' || quote.has(c) || assigned && (c == '>' || c == '['):
		case assigned:
			return i
		default:
			return 0
		}
		i = next
	}
	return 0
}

// valueEnd returns where the value at start ends: at white space, a quote or one of stops.
func valueEnd(text []byte, start int, stops string) int {
	for i := start; ; {
		i = (word | dash | dot).end(text, i)
		c, next := char(text, i)
		if (space | quote).has(c) || strings.IndexByte(stops, c) >= 0 {
			return i
		}
		i = next
	}
}

// assigned is valueEnd for a value that may hold further assignments. It gives
// up after the first few in any one value, which keeps the cost linear.
func (m *matcher) assigned(start int, stops string) int {
	if start >= m.valueEnd {
		m.rereads = 0
	} else if m.rereads++; m.rereads > 8 {
		return start
	}
	end := valueEnd(m.text, start, stops)
	m.valueEnd = max(m.valueEnd, end)
	return end
}

// standIn reports whether value only shows where a secret would go: a variable,
// a format verb, a mask, or a word such as "password".
func standIn(value []byte) bool {
	if len(value) < 4 || bytes.Contains(value, []byte(placeholderPrefix)) {
		return true
	}
	first, next := char(value, 0)
	last := value[len(value)-1]
	switch {
	case first == '<', first == '{', first == '[' && last == ']', first == '(' && last == ')':
		return true
	case first == '$' && digit.count(value) == 0, first == '%' && (last == '%' || !hexDigit.at(value, next+1)):
		return true
	case contains(value, "${", "$(", "#{"), containsFold(value, "your-", "your_", "-here", "_here", "changeme", "change-me", "change_me"):
		return true
	case len(bytes.Trim(value, "xX*.")) == 0:
		return true
	}
	// Such a word stands alone, in capitals, or after one that says whose it is.
	var buffer [32]byte
	name := fold(buffer[:], value)
	for _, noun := range []string{"password", "p@ssword", "passwd", "pass", "token", "redacted"} {
		if whose, ok := bytes.CutSuffix(name, []byte(noun)); ok && len(name) == len(value) {
			switch string(bytes.TrimRight(whose, "_-")) {
			case "", "my", "your", "db", "user":
				return true
			}
			return (upper | underscore).count(value) == len(value)
		}
	}
	return false
}

// isCall reports whether value starts like a function call in source code.
func isCall(value []byte) bool {
	open := (word | dot).end(value, 0)
	return hasAt(value, open, "(") && (open == len(value)-1 || bytes.IndexByte(value[open:], ')') > 0)
}

func unlessStandIn(text []byte, start, end int) (int, int) {
	if end <= start || standIn(text[start:end]) {
		return 0, 0
	}
	return start, end
}

// urlPassword finds the password in the URL whose :// is at at. It ends at the
// last @ before the path, since people leave that sign unencoded.
func urlPassword(text []byte, at int) (start, end int) {
	user := at + len("://")
	colon := valueEnd(text, user, ":/?#<>[,")
	if !hasAt(text, colon, ":") {
		return 0, 0
	}
	start = colon + 1
	stop := valueEnd(text, start, "/?#")
	if bytes.IndexByte(text[start:stop], '@') < 0 {
		// Database drivers accept these three in a password. After a port they start the path.
		web := hasAt(text, at-4, "http") || hasAt(text, at-5, "https")
		if web || digit.end(text, start) >= stop {
			return 0, 0
		}
		stop = valueEnd(text, stop, "@:")
		if !hasAt(text, stop, "@") {
			return 0, 0
		}
		stop++
	}
	if port := digit.end(text, start); port > start && (hasAt(text, port, ",") || hasAt(text, port, ";")) {
		return 0, 0
	}
	return unlessStandIn(text, start, start+bytes.LastIndexByte(text[start:stop], '@'))
}

// dsnPassword finds the password in user:password@tcp(host), whose @ is at at.
func dsnPassword(text []byte, at int) (start, end int) {
	for i := at - 1; i > max(at-128, 0) && !(space | quote).has(text[i]) && text[i] != '('; i-- {
		if text[i] == ':' && word.has(text[i-1]) && !hasAt(text, i, "://") {
			start = i + 1
		}
	}
	if start == 0 {
		return 0, 0
	}
	return unlessStandIn(text, start, at)
}

// connectionPassword finds the value of the password field text[at:after] in a
// connection string: Server=a;Password=b, host=a password=b or ?user=a&password=b.
func (m *matcher) connectionPassword(at, after int) (start, end int) {
	text := m.text
	if text[at] == 'a' {
		if at--; at < 0 || text[at]|0x20 != 'p' {
			return 0, 0
		}
	}
	before := text[max(at-128, 0):at]
	switch separator, _ := char(text, at-min(at, 1)); {
	case separator == '?', separator == '&', hasAt(text, at-6, `\u0026`):
		end = m.assigned(after, "&#<>)")
	case separator == ';' || hasAt(text, at-2, "; "):
		if bytes.IndexByte(before, '=') < 0 {
			return 0, 0
		}
		if end = m.assigned(after, ";"); isCall(text[after:end]) {
			return 0, 0
		}
	case separator == ' ' && !hasAt(text, at-2, ", ") && contains(before, "host=", "dbname=", " user="):
		if c, next := char(text, after); c == '\'' {
			after = next
		}
		end = m.assigned(after, "")
	}
	return unlessStandIn(text, after, end)
}

// envValue finds the value in NAME=value, where text[at:after] ends the name.
func (m *matcher) envValue(at, after int) (start, end int) {
	text := m.text
	name := text[(upper|digit|underscore).start(text, at, 64):after]
	if !secretName(name) {
		return 0, 0
	}
	ownLine := startsLine(text, after-len(name))
	start, stops := after, ";&"
	if c, next := char(text, after); c == '"' || c == '\'' {
		start, stops = next, ""
	} else if ownLine {
		stops = ""
	}
	end = m.assigned(start, stops)
	value := text[start:end]
	switch {
	case len(value) < minAnywhere, value[0] == '$', (dot | tilde).has(value[0]), letter.count(value) == 0:
		return 0, 0
	case start == after && isCall(value):
		return 0, 0
	case len(value) >= 20 && looksRandom(value):
	case value[0] == '/', bytes.Contains(value, []byte("://")), containsFold(value, "example"):
		return 0, 0
	case digit.count(value) == 0 && (!ownLine || len(value) < 16 || (underscore|dot).count(value) > 0):
		return 0, 0
	}
	return unlessStandIn(text, start, end)
}

// startsLine reports whether a line starts at i, or a string, or an export command's argument.
func startsLine(text []byte, i int) bool {
	return i == 0 || text[i-1] == '\n' || text[i-1] == '"' || hasAt(text, i-2, `\n`) || hasAt(text, i-7, "export ")
}

// fold copies as much of text as fits into buffer, in small letters.
func fold(buffer, text []byte) []byte {
	folded := buffer[:copy(buffer, text)]
	for i, c := range folded {
		if upper.has(c) {
			folded[i] = c | 0x20
		}
	}
	return folded
}

// containsFold reports whether the start of value holds one of words, in either case.
func containsFold(value []byte, words ...string) bool {
	var buffer [64]byte
	return contains(fold(buffer[:], value), words...)
}

func contains(text []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return bytes.Contains(text, []byte(w)) })
}

// secretName sorts out names that end like a secret's, such as CACHE_KEY= and PAGE_TOKEN=.
func secretName(name []byte) bool {
	if contains(name, "PUBLIC", "PUBLISHABLE", "PAGE_", "NEXT_TOKEN", "CONTINUATION") {
		return false
	}
	return !contains(name, "KEY=") || contains(name, "API", "SECRET", "PRIVATE", "ACCESS", "AUTH", "MASTER", "SIGNING", "ENCRYPTION", "APP_", "SERVICE")
}

// credentials finds what follows the scheme in an Authorization header whose name ends at after.
func (m *matcher) credentials(after int) (start, end int) {
	text := m.text
	scheme := valueStart(text, after)
	if scheme == 0 {
		return 0, 0
	}
	start = m.runEnd(letter, scheme)
	is := func(name string) bool { return bytes.EqualFold(text[scheme:start], []byte(name)) }
	named := hasAt(text, start, " ") && (is("bearer") || is("basic") || is("token") || is("bot") || is("apikey") || is("negotiate") || is("ntlm"))
	if start++; !named {
		start = scheme
	}
	// Padding only ends credentials; in their midst = belongs to a parameter.
	end = m.runEnd(token68&^equals, start)
	end = dot.start(text, end, min(end-start, len("...")))
	end = equals.end(text[:min(end+2, len(text))], end)
	value := text[start:min(end, start+64)]
	generated := len(value) >= 20 && looksRandom(value)
	if len(value) < minAnywhere || !generated && (!named || digit.count(value) == 0 && !looksRandom(value)) {
		return 0, 0
	}
	return unlessStandIn(text, start, end)
}
