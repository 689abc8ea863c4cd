// Package terminal makes text from users, models and tools safe to print.
package terminal

import (
	"bytes"
	"fmt"
	"io"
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

// NewWriter returns a writer that applies Block to each line. Close writes what
// is left after the last line feed.
func NewWriter(w io.Writer) io.WriteCloser { return &writer{w: w} }

type writer struct {
	w    io.Writer
	rest []byte
}

func (w *writer) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	var err error
	if end > 0 {
		w.rest = append(w.rest, p[:end]...)
		err = w.Close()
	}
	w.rest = append(w.rest, p[end:]...)
	return len(p), err
}

func (w *writer) Close() error {
	_, err := io.WriteString(w.w, Block(string(w.rest)))
	w.rest = w.rest[:0]
	return err
}
