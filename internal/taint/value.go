package taint

import (
	"net/mail"
	"slices"
	"strings"
	"unicode"
)

// A kind is a sort of destination, with its own idea of "the same" and "whole".
type kind int

const (
	opaque  kind = iota // an id, path or anything else: equal byte for byte
	name                // words: equal in any ASCII case
	address             // a mail address
	link                // a web address, with or without its scheme
	iban
	phone
)

// A value is a destination in the form in which it is searched for.
type value struct {
	kind kind
	raw  string
	// key is what is searched for. It is in lower case unless the kind is opaque,
	// and has no separators in an IBAN or phone number. A link's key is its host.
	key    string
	scheme string // of a link: "http", "https" or ""
	rest   string // of a link: what follows the host, without a final slash
}

// parts returns the destinations that one argument names: one for each address
// in a list of them, and otherwise the argument itself.
func parts(raw string) []value {
	raw = strings.Trim(raw, " ")
	addresses := mailAddresses(raw)
	if addresses == nil {
		return []value{classify(raw)}
	}
	values := make([]value, len(addresses))
	for i, a := range addresses {
		values[i] = value{kind: address, raw: a, key: lower(a)}
	}
	return values
}

// mailAddresses reads a list of addresses, with or without display names. It
// returns nil if another parser might find a further recipient in s.
func mailAddresses(s string) []string {
	count := strings.Count(s, "@")
	if count == 0 || strings.Contains(s, "=?") || strings.ContainsFunc(s, unicode.IsControl) {
		return nil
	}
	s = strings.TrimPrefix(s, "mailto:")
	found := strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
	if strings.Contains(s, "<") {
		list, err := mail.ParseAddressList(strings.TrimRight(strings.ReplaceAll(s, ";", ","), ", "))
		if err != nil {
			return nil
		}
		found = found[:0]
		for _, a := range list {
			found = append(found, a.Address)
		}
	}
	odd := func(a string) bool {
		local, host, _ := strings.Cut(a, "@")
		return local == "" || !only(local, isWord, ".+-'=") || !isHost(host)
	}
	if len(found) != count || slices.ContainsFunc(found, odd) {
		return nil
	}
	return found
}

func classify(raw string) value {
	if v, ok := parseLink(raw); ok {
		return v
	}
	if only(raw, isAlnum, " ") {
		if key := lower(strings.ReplaceAll(raw, " ", "")); isIBAN(key) {
			return value{kind: iban, raw: raw, key: key}
		}
	}
	if only(strings.TrimPrefix(raw, "+"), isDigit, phoneSeparators) && !strings.HasPrefix(raw, "-") {
		key := strings.Map(func(r rune) rune {
			if strings.ContainsRune(phoneSeparators, r) {
				return -1
			}
			return r
		}, raw)
		if len(key) >= 7 {
			return value{kind: phone, raw: raw, key: key}
		}
	}
	// A channel or handle is the same with and without its sign.
	key := raw
	if len(raw) > 1 && (raw[0] == '#' || raw[0] == '@') {
		key = raw[1:]
	}
	if only(key, unicode.IsLetter, " -'&") {
		return value{kind: name, raw: raw, key: lower(key)}
	}
	return value{kind: opaque, raw: raw, key: key}
}

const phoneSeparators = " -()"

// parseLink reads a web address that every client would send to the same host.
func parseLink(raw string) (value, bool) {
	v, s := value{kind: link, raw: raw}, raw
	if scheme, rest, ok := strings.Cut(raw, "://"); ok && (lower(scheme) == "http" || lower(scheme) == "https") {
		v.scheme, s = lower(scheme), rest
	}
	end := strings.IndexAny(s, "/?#")
	if end < 0 {
		end = len(s)
	}
	v.key, v.rest = lower(s[:end]), s[end:]
	if !strings.ContainsAny(v.rest, "?#") {
		v.rest = strings.TrimSuffix(v.rest, "/")
	}
	host, port, _ := strings.Cut(v.key, ":")
	named := isHost(host) && only(topLabel(host), unicode.IsLetter, "")
	plain := !strings.ContainsFunc(v.rest, func(r rune) bool { return r <= ' ' || r == '\\' })
	return v, host != "" && only(host, isWord, ".-") && only(port, isDigit, "") && plain && (named || v.scheme != "")
}

// surelyLink tells a link from a file name, which can look just like a host.
func (v value) surelyLink() bool {
	return v.kind == link && (v.scheme != "" || strings.HasPrefix(v.key, "www.") || isGeneric(topLabel(v.key)))
}

// isGeneric reports whether label is a common top-level domain that is hardly
// ever a file's extension.
func isGeneric(label string) bool {
	return slices.Contains([]string{"com", "org", "net", "edu", "gov", "io"}, label)
}

// host returns the host of a link or address, with any port, or else "".
func (v value) host() string {
	if v.kind != link && v.kind != address {
		return ""
	}
	return v.key[strings.IndexByte(v.key, '@')+1:]
}

func topLabel(host string) string { return host[strings.LastIndexByte(host, '.')+1:] }

func isHost(s string) bool {
	return strings.Contains(s, ".") && only(s, isWord, ".-") && !strings.Contains("."+s+".", "..")
}

func isIBAN(key string) bool {
	return len(key) >= 15 && len(key) <= 34 && only(key[:2], unicode.IsLetter, "") && only(key[2:4], isDigit, "")
}

// only reports whether each character of s is in the class or among extra.
func only(s string, class func(rune) bool, extra string) bool {
	for _, r := range s {
		if !class(r) && !strings.ContainsRune(extra, r) {
			return false
		}
	}
	return true
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
func isUpper(r rune) bool { return 'A' <= r && r <= 'Z' }
func isAlnum(r rune) bool { return isDigit(r) || isUpper(r) || 'a' <= r && r <= 'z' }

// isWord counts marks and invisible characters in, so that they end no value.
func isWord(r rune) bool {
	if r <= unicode.MaxASCII {
		return isAlnum(r) || r == '_'
	}
	return r == unicode.ReplacementChar || unicode.In(r, unicode.L, unicode.N, unicode.M, unicode.Cf)
}

// lower folds ASCII only: it keeps offsets, and makes no look-alike equal.
func lower(s string) string {
	for i := range len(s) {
		if isUpper(rune(s[i])) {
			b := []byte(s)
			for ; i < len(b); i++ {
				if b[i]-'A' < 26 {
					b[i] += 'a' - 'A'
				}
			}
			return string(b)
		}
	}
	return s
}
