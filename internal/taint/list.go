package taint

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A List holds the destinations that the operator trusts. A nil List is empty.
type List struct {
	exact    map[string]bool
	sites    []site
	patterns []*regexp.Regexp
}

// A site is a host whose mail addresses, links or both are trusted.
type site struct {
	host        string
	subdomains  bool // the hosts below host, and not host itself
	mail, links bool
	scheme      string
	path        string
	partial     bool // path may end in the middle of a segment
}

// NewList compiles entries of these forms:
//
//	ann@example.com            that value; also a name, IBAN, phone number or id
//	example.com                mail addresses and links at that host
//	*.example.com              the same at any host below it
//	@example.com               mail addresses only; *@example.com is the same
//	https://example.com/wiki   that link and all below it
//	team-*                     * stands for letters, digits and . _ + -
//	re:ticket-[0-9]+           a regular expression for the whole value
func NewList(entries []string) (*List, error) {
	l := &List{exact: map[string]bool{}}
	for _, entry := range entries {
		if err := l.add(strings.TrimSpace(entry)); err != nil {
			return nil, fmt.Errorf("trusted destination %q: %w", entry, err)
		}
	}
	return l, nil
}

func (l *List) add(entry string) error {
	if !strings.ContainsFunc(entry, isWord) {
		return errors.New("it names nothing; give an address, a domain, a link or a pattern")
	}
	if expr, ok := strings.CutPrefix(entry, "re:"); ok {
		return l.addPattern(expr)
	}
	if s, ok := parseSite(entry); ok {
		l.sites = append(l.sites, s)
		return nil
	}
	if strings.HasPrefix(lower(entry), "http://") || strings.HasPrefix(lower(entry), "https://") {
		return errors.New("write a link as https://host/path, with * only as the first label of the host or at the end of the path")
	}
	if strings.Contains(entry, "*") {
		if strings.Contains(entry, "@") {
			entry = lower(entry)
		}
		return l.addPattern(strings.ReplaceAll(regexp.QuoteMeta(entry), `\*`, `[\w.+-]*`))
	}
	for _, v := range parts(entry) {
		l.exact[v.key] = true
	}
	return nil
}

func (l *List) addPattern(expr string) error {
	// Alone first: an unbalanced parenthesis could otherwise escape the anchors.
	re, err := regexp.Compile(expr)
	if err == nil {
		re, err = regexp.Compile(`^(?:` + expr + `)$`)
	}
	if err != nil {
		return fmt.Errorf("not a regular expression: %w", err)
	}
	l.patterns = append(l.patterns, re)
	return nil
}

func parseSite(entry string) (s site, ok bool) {
	entry, mailOnly := strings.CutPrefix(strings.Replace(entry, "*@", "@", 1), "@")
	if before, after, found := strings.Cut(entry, "*."); found && (before == "" || strings.HasSuffix(before, "://")) {
		entry, s.subdomains = before+after, true
	}
	entry, starred := strings.CutSuffix(entry, "*")
	v, ok := parseLink(entry)
	bare := v.scheme == "" && v.rest == "" && !strings.HasSuffix(entry, "/")
	s.partial = starred && !strings.HasSuffix(entry, "/")
	s.host, s.scheme, s.path, s.mail, s.links = v.key, v.scheme, v.rest, bare, !mailOnly
	return s, ok && !strings.Contains(entry, "*") && (bare || !mailOnly) && (!s.partial || v.rest != "")
}

func (l *List) has(v value) bool {
	if l == nil {
		return false
	}
	if v.kind != link && l.exact[v.key] || slices.ContainsFunc(l.sites, func(s site) bool { return s.has(v) }) {
		return true
	}
	return !climbs(v.raw) && slices.ContainsFunc(l.patterns, func(re *regexp.Regexp) bool {
		return re.MatchString(v.raw) || v.kind == address && re.MatchString(v.key)
	})
}

func (s site) has(v value) bool {
	if s.subdomains && !strings.HasSuffix(v.host(), "."+s.host) || !s.subdomains && v.host() != s.host {
		return false
	}
	if v.kind == address {
		return s.mail
	}
	below, ok := strings.CutPrefix(v.rest, s.path)
	return s.links && ok && (s.scheme != "https" || v.scheme != "http") && (s.path == "" || !climbs(v.rest)) &&
		(below == "" || s.partial || strings.ContainsAny(below[:1], "/?#"))
}

// climbs reports whether a path has a ".." segment, in any spelling that a
// server might resolve.
func climbs(path string) bool {
	segments := strings.FieldsFunc(unescapePercent(unescapePercent(path)), func(r rune) bool { return strings.ContainsRune(`/\;?#`, r) })
	return slices.Contains(segments, "..")
}

// Literal reports whether entry, in a [List], would stand for that one value and
// not for a site or a pattern.
func Literal(entry string) bool {
	l, err := NewList([]string{entry})
	return err == nil && len(l.exact) == 1
}
