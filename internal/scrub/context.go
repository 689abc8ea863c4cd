package scrub

import (
	"bytes"
	"slices"
	"strings"
)

// The matchers here find secrets that have no shape of their own, by what stands around them.

// maxValue bounds a password or an assigned value.
const maxValue = 1024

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
	i := start
	for i-start < maxValue {
		c, next := char(text, i)
		if (space | quote).has(c) || !alnum.has(c) && strings.IndexByte(stops, c) >= 0 {
			break
		}
		i = next
	}
	return i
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
	case bytes.Contains(value, []byte("${")), bytes.Contains(value, []byte("$(")), bytes.Contains(value, []byte("#{")):
		return true
	case len(bytes.Trim(value, "xX*.")) == 0:
		return true
	}
	if (letter | dash | underscore).count(value) < len(value) {
		return false
	}
	for _, name := range []string{"password", "passwd", "pass", "token", "redacted"} {
		if n := len(value) - len(name); n >= 0 && bytes.EqualFold(value[n:], []byte(name)) && n <= len("your_db_") {
			return true
		}
	}
	return false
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
	if !alnum.at(text, at-1) {
		return 0, 0
	}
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
func connectionPassword(text []byte, at, after int) (start, end int) {
	if text[at] == 'a' {
		if at--; at < 0 || text[at]|0x20 != 'p' {
			return 0, 0
		}
	}
	before := text[max(at-128, 0):at]
	switch separator, _ := char(text, at-min(at, 1)); {
	case separator == '?', separator == '&', hasAt(text, at-6, `\u0026`):
		end = valueEnd(text, after, "&#<>)")
	case separator == ';' || hasAt(text, at-2, "; "):
		if bytes.IndexByte(before, '=') < 0 {
			return 0, 0
		}
		if end = valueEnd(text, after, ";"); bytes.IndexByte(text[after:end], '(') >= 0 && text[end-1] == ')' {
			return 0, 0
		}
	case separator == ' ' && !hasAt(text, at-2, ", ") &&
		(bytes.Contains(before, []byte("host=")) || bytes.Contains(before, []byte("dbname=")) || bytes.Contains(before, []byte(" user="))):
		if c, next := char(text, after); c == '\'' {
			after = next
		}
		end = valueEnd(text, after, "")
	}
	return unlessStandIn(text, after, end)
}

// envValue finds the value in NAME=value, where text[at:after] ends the name.
func envValue(text []byte, at, after int) (start, end int) {
	name := text[(upper|digit|underscore).start(text, at, 64):after]
	if !secretName(name) {
		return 0, 0
	}
	start, stops := after, ";&"
	if c, next := char(text, after); c == '"' || c == '\'' {
		start, stops = next, ""
	} else if startsLine(text, after-len(name)) {
		stops = ""
	}
	end = valueEnd(text, start, stops)
	value := text[start:end]
	switch {
	case len(value) < minAnywhere, value[0] == '$', (dot | tilde).has(value[0]):
		return 0, 0
	case (value[0] == '/' || bytes.Contains(value, []byte("://")) || value[len(value)-1] == ')') && !looksRandom(value):
		return 0, 0
	case digit.count(value) == 0 && !(len(value) >= 20 && looksRandom(value)), letter.count(value) == 0:
		return 0, 0
	}
	return unlessStandIn(text, start, end)
}

func startsLine(text []byte, i int) bool {
	return i == 0 || text[i-1] == '\n' || hasAt(text, i-2, `\n`) || hasAt(text, i-7, "export ")
}

// secretName sorts out names that end like a secret's, such as CACHE_KEY= and PAGE_TOKEN=.
func secretName(name []byte) bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return bytes.Contains(name, []byte(w)) })
	}
	if has("PUBLIC", "PUBLISHABLE", "PAGE_", "NEXT_TOKEN", "CONTINUATION") {
		return false
	}
	return !has("KEY=") || has("API", "SECRET", "PRIVATE", "ACCESS", "AUTH", "MASTER", "SIGNING", "ENCRYPTION", "APP_", "SERVICE")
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
	for end > start && text[end-1] == '.' {
		end--
	}
	end = equals.end(text[:min(end+2, len(text))], end)
	value := text[start:min(end, start+64)]
	generated := len(value) >= 20 && looksRandom(value)
	if len(value) < minAnywhere || !generated && (!named || digit.count(value) == 0 && !looksRandom(value)) {
		return 0, 0
	}
	return unlessStandIn(text, start, end)
}
