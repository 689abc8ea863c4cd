package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func awkwardValues() []string {
	return []string{"fake8chr", mixed(40), `fa"ke\va/l ue?>~`, "fäke-pässwört", "fake-key-🔑", "fake-ключ", "fake<&>'value", "first fake line\nsecond\tline"}
}

func wrap(text string, width int, separator string) string {
	var lines []string
	for ; len(text) > width; text = text[width:] {
		lines = append(lines, text[:width])
	}
	return strings.Join(append(lines, text), separator)
}

func TestKnownValuesAreMaskedInTheirEncodings(t *testing.T) {
	lowerEscapes := func(text string) string {
		return regexp.MustCompile("%..").ReplaceAllStringFunc(text, strings.ToLower)
	}
	for _, value := range awkwardValues() {
		s, hexed := knowing(t, value), hex.EncodeToString([]byte(value))
		for _, encoded := range []string{
			value, hexed, strings.ToUpper(hexed), url.QueryEscape(value), url.PathEscape(value), lowerEscapes(url.QueryEscape(value)),
			"%" + wrap(hexed, 2, "%"), url.QueryEscape(url.QueryEscape(value)),
		} {
			expect(t, s, "x"+encoded+"y", "x<known-secret>y")
		}
	}
}

func TestKnownValuesAreFoundInBase64AtEveryOffset(t *testing.T) {
	for _, value := range awkwardValues() {
		s := knowing(t, value)
		for offset := range 60 {
			data := []byte(strings.Repeat(".", offset) + value + "...")
			std := base64.StdEncoding.EncodeToString(data)
			encodings := []string{std, base64.RawURLEncoding.EncodeToString(data), url.QueryEscape(std)}
			encodings = append(encodings, wrap(hex.EncodeToString(data), 60, "\n"))
			if len(value) >= 11 {
				encodings = append(encodings, wrap(std, 76, "\n"), wrap(std, 64, "\r\n    "))
			}
			for _, encoded := range encodings {
				out, known, _ := s.Arguments([]byte(encode(t, encoded)))
				if known != "NAME" || strings.Count(string(out), placeholderPrefix) != 1 {
					t.Fatalf("%q at offset %d: got %s", value, offset, out)
				}
			}
		}
	}
}

func TestKnownValueInsideAnotherMatchIsStillReported(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte("user:fake8chr"))
	out, known, _ := knowing(t, "fake8chr").Arguments([]byte(`{"Authorization":"Basic ` + basic + `"}`))
	if got := brief(string(out)); got != `{"Authorization":"Basic <authorization>"}` || known != "NAME" {
		t.Errorf("got %s, %q", got, known)
	}
}

func TestShortKnownValuesDoNotShredText(t *testing.T) {
	s := build(t, Options{Known: map[string]string{"A": "", "B": "a1", "C": "admin", "D": "5432", "E": "fak3", "F": "908172"}})
	expect(t, s, "admin a1 5432 fak3s unfak3 1908172", "admin a1 5432 fak3s unfak3 1908172")
	expect(t, s, "pw=fak3\nfak3 908172", "pw=<known-secret>\n<known-secret> <known-secret>")
}

func TestKnownValueFromAFileLosesItsLineEnd(t *testing.T) {
	expect(t, knowing(t, "\ufefffake-value\r\n"), "a fake-value.", "a <known-secret>.")
}

func TestOverlappingKnownValuesLeaveNothing(t *testing.T) {
	s := build(t, Options{Known: map[string]string{"A": "fake-one-two", "B": "one-two-three", "C": "fake-one"}})
	expect(t, s, "(fake-one-two-three)", "(<known-secret>)")
}

func manyValues(n int) map[string]string {
	known := make(map[string]string, n)
	for i := range n {
		known[fmt.Sprint("V", i)] = fmt.Sprintf("fake-%05d-value-of-a-caller", i)
	}
	return known
}

func TestThousandsOfKnownValues(t *testing.T) {
	known := manyValues(3000)
	s := build(t, Options{Known: known})
	for name, value := range known {
		if _, got, _ := s.Arguments([]byte(`"` + value + `"`)); got != name {
			t.Fatalf("%s was reported as %q", name, got)
		}
	}
}

func TestPartOfAnEncodedValueIsNotTakenForIt(t *testing.T) {
	s, hexed := knowing(t, mixed(40)), hex.EncodeToString([]byte(mixed(40)))
	for _, part := range []string{hexed[2:], "ff" + hexed[2:], hexed[:len(hexed)-2], hexed[:len(hexed)-2] + "ff"} {
		expect(t, s, part, part)
	}
}
