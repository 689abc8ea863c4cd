package schema_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/schema"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// check returns the faults of args, or "" if it has none.
func check(t *testing.T, doc string, opts schema.Options, args string) string {
	t.Helper()
	s, err := schema.Compile([]byte(doc), opts)
	if err != nil {
		t.Fatal(err)
	}
	object, err := strictjson.Object([]byte(args))
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Validate(object); err != nil {
		return err.Error()
	}
	return ""
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestValuesAreCheckedAndFaultsExplained(t *testing.T) {
	for _, c := range []struct{ name, schema, value, want string }{
		{"no coercion", `{"type":"boolean"}`, `"false"`, "v: got string, want boolean"},
		{"exact maximum", `{"maximum":9007199254740992}`, `9007199254740993`, "want at most 9007199254740992"},
		{"exact multiple", `{"multipleOf":0.01}`, `19.99`, ""},
		{"format", `{"type":"string","format":"date"}`, `"31/01/2030"`, "not a valid date, such as 2030-01-31"},
		{"unknown format", `{"format":"int32"}`, `"x"`, ""},
		{"length in characters", `{"type":"string","maxLength":2}`, `"日本語"`, "has 3 characters, want at most 2"},
		{"enum", `{"enum":["a","b"]}`, `"c"`, `got "c", want one of ["a","b"]`},
		{"lookahead", `{"pattern":"^(?!\\.)\\w+$"}`, `"ok"`, ""},
		{"lookahead refuses", `{"type":"string","pattern":"^(?!x)\\w+$"}`, `"xy"`, "does not match"},
		{"needless escapes", `{"pattern":"^[a-z\\_\\:]+\\@$"}`, `"a_:@"`, ""},
		{"unicode classes", `{"pattern":"^\\p{L}+$"}`, `"žluť"`, ""},
		{"dollar is the very end", `{"pattern":"^a$"}`, `"a\n"`, "does not match"},
		{"digits are ASCII", `{"pattern":"^\\d$"}`, `"٣"`, "does not match"},
		{"nullable", `{"anyOf":[{"type":"string"},{"type":"null"}]}`, `1`, "got number, want null or string"},
		{"nearest form", `{"anyOf":[{"type":"null"},{"type":"object","required":["id"]}]}`, `{}`, "v: missing required field id"},
		{"several forms", `{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`, "(1) missing required field a (2) missing required field b"},
		{"too many forms", `{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"a":1,"b":1}`, "exactly one"},
		{"path", `{"items":{"properties":{"n":{"minimum":1.5}}}}`, `[{},{"n":1}]`, "v[1].n: got 1, want at least 1.5"},
		{"names", `{"propertyNames":{"maxLength":1}}`, `{"ab":1}`, "field name ab is not allowed"},
		{"a server's open object", `{"properties":{"a":{}}}`, `{"b":1}`, ""},
		{"long value", `{"pattern":"^a$"}`, `"` + strings.Repeat("b", 999) + `"`, "v: a long string does not"},
		{"nothing allowed", `false`, `1`, "v: not allowed"},
		{"a reference beside other keywords", `{"type":"string","$ref":"#/properties/v/$defs/a","$defs":{"a":{}},"maxLength":1}`, `"ab"`, "at most 1"},
		{"long name", `{"additionalProperties":false}`, `{"` + strings.Repeat("b", 999) + `":1}`, "unknown field (a long name)"},
		{"odd name", `{"additionalProperties":false}`, `{"a\nb":1}`, `unknown field "a\nb"`},
		{"many missing", `{"items":{"required":["a"]}}`, "[" + strings.Repeat("{},", 99) + "{}]", "and 80 more"},
		{"many faults", `{"items":{"type":"string"}}`, "[" + strings.Repeat("1,", 999) + "1]", "and 980 more"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, check(t, `{"properties":{"v":`+c.schema+`}}`, schema.Options{}, `{"v":`+c.value+`}`), c.want)
		})
	}
}

func TestEachDraftKeepsItsMeaning(t *testing.T) {
	for _, doc := range []string{
		`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"v":{"items":[{"$ref":"#/definitions/s"}]}},"definitions":{"s":{"type":"string"}}}`,
		`{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"type":["object","array","string"],"properties":{"v":{"items":{"$recursiveRef":"#"}}}}`,
		`{"properties":{"v":{"prefixItems":[{"$dynamicRef":"#s"}]}},"$defs":{"s":{"$dynamicAnchor":"s","type":"string"}}}`,
	} {
		expect(t, check(t, doc, schema.Options{}, `{"v":["a"]}`), "")
		expect(t, check(t, doc, schema.Options{}, `{"v":[1]}`), "v[0]: got number")
	}
}

func TestOwnToolsRefuseUnknownFieldsWithAllFaultsAtOnce(t *testing.T) {
	const doc = `{"properties":{"effective_date":{},"plan":{"properties":{"id":{}}}},"required":["effective_date"]}`
	got := check(t, doc, schema.Options{Closed: true}, `{"effective_dt":1,"plan":{"admin":true}}`)
	want := "missing required field effective_date\nplan: unknown field admin; valid fields: id\nunknown field effective_dt; valid fields: effective_date, plan"
	if got != want {
		t.Errorf("got %q", got)
	}
	for doc, want := range map[string]string{
		`{"properties":{"v":{"items":{"properties":{}}}}}`:                             "unknown field x",
		`{"properties":{"v":{"items":{}}}}`:                                            "",
		`{"properties":{"v":{"items":{"properties":{},"additionalProperties":true}}}}`: "",
		`{"$schema":"http://json-schema.org/draft-07/schema#","allOf":[{}]}`:           "unknown field v",
	} {
		expect(t, check(t, doc, schema.Options{Closed: true}, `{"v":[{"x":1}]}`), want)
	}
	const spread = `{"allOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}`
	expect(t, check(t, spread, schema.Options{Closed: true}, `{"a":1,"b":2}`), "")
	expect(t, check(t, spread, schema.Options{Closed: true}, `{"c":1}`), "unknown field c; valid fields: a, b")
}

func TestKeysThatDifferOnlyByCaseAreRefused(t *testing.T) {
	const doc = `{"properties":{"to":{},"task":{},"id":{},"ID":{},"env":{"type":"object"},
		"list":{"items":{"anyOf":[{"$ref":"#/$defs/item"}]}}},"$defs":{"item":{"properties":{"path":{}}}}}`
	for args, want := range map[string]string{
		`{"to":"a","TO":"b"}`:      "field TO has the wrong letter case; write it as to",
		`{"To":"b"}`:               "write it as to",
		`{"taſ\u212a":1}`:          "write it as task",
		`{"list":[{"Path":"/"}]}`:  "list[0]: field Path",
		`{"BCC":"x"}`:              "write it as bcc",
		`{"x":1,"X":2}`:            "fields X and x differ only by letter case",
		`{"id":1,"ID":2,"bcc":""}`: "",
		`{"env":{"a":1,"A":2}}`:    "",
	} {
		expect(t, check(t, doc, schema.Options{Declared: []string{"bcc"}}, args), want)
	}
}

func TestSlowPatternRefusesTheCallEvenUnderNot(t *testing.T) {
	args := `{"v":"` + strings.Repeat("a", 60) + `!"}`
	expect(t, check(t, `{"properties":{"v":{"not":{"pattern":"^(a|aa|a?a)+\\1$"}}}}`, schema.Options{}, args), "took too long")
}

func TestBranchingRecursionIsRefusedBeforeItRuns(t *testing.T) {
	const doc = `{"allOf":[{"properties":{"a":{"$ref":"#"}}},{"properties":{"a":{"$ref":"#"}}}]}`
	nest := func(n int) string { return strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n) }
	expect(t, check(t, doc, schema.Options{}, nest(5)), "")
	expect(t, check(t, doc, schema.Options{}, nest(60)), "too long to check")
}

func TestLargeOrdinaryArgumentsPass(t *testing.T) {
	const doc = `{"properties":{"v":{"items":{"anyOf":[{"type":"integer"},{"type":"string"},{"type":"null"}]}}}}`
	expect(t, check(t, doc, schema.Options{}, `{"v":[`+strings.Repeat("1,", 60_000)+`1]}`), "")
}

func TestBadSchemasDoNotCompile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "s.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	for _, c := range []struct{ doc, want string }{
		{`{"$ref":"file://` + filepath.ToSlash(file) + `"}`, "only to itself"},
		{`{"$ref":"https://schemas.invalid/s.json"}`, "only to itself"},
		{`{"not":{"$ref":"#"}}`, "without end"},
		{`{"$defs":{` + doubling.String() + `"d40":{}},"$ref":"#/$defs/d0"}`, "too many checks"},
		{`{"allOf":[` + strings.Repeat("{},", 20_000) + `{}]}`, "over the limit"},
		{`{"title":"` + strings.Repeat("x", 1<<20) + `"}`, "over the limit"},
		{`{"type":"text"}`, "does not compile"},
		{`{"pattern":"("}`, "does not compile"},
		{`[]`, "want a JSON object"},
	} {
		_, err := schema.Compile([]byte(c.doc), schema.Options{})
		expect(t, fmt.Sprint(err), c.want)
	}
}

type note struct {
	Title string `json:"title"           jsonschema:"minLength=1,maxLength=80"      jsonschema_description:"Short, plain."`
	Order string `json:"order,omitempty" jsonschema:"enum=new,enum=old,default=new"`
}

type tree struct {
	Children []tree `json:"children,omitempty"`
}

func TestSchemaFromGoTypeIsShownAndEnforced(t *testing.T) {
	doc, err := schema.For[note]()
	if err != nil {
		t.Fatal(err)
	}
	s, err := schema.Compile(doc, schema.Options{Closed: true})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, string(s.Document()), `"description":"Short, plain."`)
	expect(t, string(s.Defaults().Append(nil)), `{"order":"new"}`)
	expect(t, check(t, string(s.Document()), schema.Options{}, `{"title":"","x":1}`), "want at least 1\nunknown field x")
	if doc, err = schema.For[tree](); err != nil {
		t.Fatal(err)
	}
	expect(t, string(doc), `"type":"object"}`)
	expect(t, check(t, string(doc), schema.Options{Closed: true}, `{"children":[{"children":[{"x":1}]}]}`), "children[0].children[0]: unknown field x")
	if doc, err = schema.For[struct{}](); err != nil {
		t.Fatal(err)
	}
	expect(t, check(t, string(doc), schema.Options{}, `{"x":1}`), "no fields are allowed")
	if _, err := schema.For[string](); err == nil {
		t.Error("a string was taken for arguments")
	}
	if _, err := schema.For[struct{ C chan int }](); err == nil {
		t.Error("a channel has a schema")
	}
}

func TestHideRemovesOnlyTheNamedProperties(t *testing.T) {
	got := schema.Hide([]byte(`{"x-y":1.0,"properties":{"owner":{},"id":{"properties":{"owner":{}}}},"required":["owner","id"]}`), "owner")
	expect(t, string(got), `{"x-y":1.0,"properties":{"id":{"properties":{"owner":{}}}},"required":["id"]}`)
}

func TestLetterCaseIsCheckedWhereverASubschemaApplies(t *testing.T) {
	const path = `{"type":"object","properties":{"path":{}}}`
	for _, c := range [][2]string{
		{`{"patternProperties":{"^v":` + path + `}}`, `{"v":{"Path":1}}`},
		{`{"additionalProperties":` + path + `}`, `{"v":{"Path":1}}`},
		{`{"type":"object","properties":{"v":{"type":"array","prefixItems":[` + path + `]}}}`, `{"v":[{"Path":1}]}`},
		{`{"properties":{"v":{"$dynamicRef":"#/$defs/a"}},"$defs":{"a":` + path + `}}`, `{"v":{"Path":1}}`},
		{`{"$ref":"in","$defs":{"a":{"$dynamicAnchor":"a","properties":{"path":{}}},
			"in":{"$id":"in","properties":{"v":{"$dynamicRef":"#a"}},"$defs":{"a":{"$dynamicAnchor":"a"}}}}}`, `{"v":{"Path":1}}`},
		{`{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"properties":{"path":{}},"$ref":"in",
			"$defs":{"in":{"$id":"in","$recursiveAnchor":true,"properties":{"v":{"$recursiveRef":"#"}}}}}`, `{"v":{"Path":1}}`},
	} {
		expect(t, check(t, c[0], schema.Options{}, c[1]), "write it as path")
	}
}

func TestWorkThatASchemaMultipliesIsRefusedBeforeItRuns(t *testing.T) {
	var numbers, members []string
	for i := range 4000 {
		numbers, members = append(numbers, fmt.Sprint(i)), append(members, fmt.Sprintf(`"%d":0`, i))
	}
	list := "[" + strings.Join(numbers, ",") + "]"
	often := func(sub string) string { return `{"allOf":[` + strings.Repeat(sub+",", 200) + sub + `]}` }
	for _, c := range [][2]string{
		{`{"items":{"enum":` + list + `}}`, list},
		{often(`{"uniqueItems":true}`), list},
		{`{"propertyNames":` + `{"enum":` + list + `}}`, "{" + strings.Join(members, ",") + "}"},
	} {
		expect(t, check(t, `{"properties":{"v":`+c[0]+`}}`, schema.Options{}, `{"v":`+c[1]+`}`), "too long to check")
	}
}
