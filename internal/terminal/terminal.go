// Package terminal makes text from users, models and tools safe to print.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line returns text on one line, with every character that a terminal would
// obey, hide or reorder written as a JSON escape such as \u001b. Compact JSON
// keeps its meaning.
func Line(text string) string { return escape(text, "") }

// Block is Line for text whose line feeds and tabs are to be kept.
func Block(text string) string { return escape(text, "\n\t") }

// Indent is Block with prefix before each line, so that the text cannot pass
// for what the program prints around it.
func Indent(prefix, text string) string {
	return prefix + strings.ReplaceAll(Block(strings.TrimRight(text, "\n")), "\n", "\n"+prefix)
}

func escape(text, keep string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return hidden(r) && !strings.ContainsRune(keep, r) }) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case !hidden(r) || strings.ContainsRune(keep, r):
			out.WriteRune(r)
		case r == '\n':
			out.WriteString(`\n`)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		}
	}
	return out.String()
}

func hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
