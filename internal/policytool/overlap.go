package policytool

import (
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-dev/countersign/internal/policy"
)

// overlaps finds tools between which a model would choose inconsistently: those
// whose names mean the same, and those with nearly the same description.
func (l *linter) overlaps() {
	intents := map[string]string{}
	descriptions := make([][]string, len(l.tools))
	for i, t := range l.tools {
		intent := strings.Join(terms(strings.TrimPrefix(t.Name, l.cfg.Servers[t.Server].Prefix)), " ")
		if other, taken := intents[intent]; taken && other != t.Name {
			l.report(Note, "overlap", t.Name, "its name means the same as %s; keep one, or hide one from the caller", other)
			continue
		}
		intents[intent], descriptions[i] = t.Name, terms(t.Description)
		if j := slices.IndexFunc(descriptions[:i], func(other []string) bool { return alike(descriptions[i], other) }); j >= 0 {
			l.report(Note, "overlap", t.Name, "its description is nearly that of %s; keep one, or say when to use each", l.tools[j].Name)
		}
	}
}

// terms returns the sorted set of words in a name or description, with one word
// standing for each group of synonyms.
func terms(text string) []string {
	var words []string
	for word := range strings.FieldsFuncSeq(policy.Uncamel(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		switch word {
		case "a", "an", "the", "in", "of", "for":
		case "find", "grep", "query", "lookup":
			words = append(words, "search")
		case "read", "fetch", "retrieve", "view", "show":
			words = append(words, "get")
		case "remove", "erase", "destroy":
			words = append(words, "delete")
		case "edit", "modify", "change", "patch":
			words = append(words, "update")
		case "add", "new", "make":
			words = append(words, "create")
		default:
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// alike reports whether two sorted sets share at least nine tenths of their words.
func alike(a, b []string) bool {
	if len(a) < 3 || 10*min(len(a), len(b)) < 9*max(len(a), len(b)) {
		return false
	}
	shared := 0
	for _, word := range a {
		if _, found := slices.BinarySearch(b, word); found {
			shared++
		}
	}
	return 10*shared >= 9*(len(a)+len(b)-shared)
}
