package countersign_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"regexp"
	"testing"

	cs "github.com/countersign-dev/countersign"
)

// go doc shows no fields for an alias, so its comment has to.
func TestTheCommentOfEachAliasNamesItsFields(t *testing.T) {
	comments := map[string]string{}
	for _, decl := range must(parser.ParseFile(token.NewFileSet(), "names.go", nil, parser.ParseComments)).Decls {
		if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.TYPE {
			comments[decl.Specs[0].(*ast.TypeSpec).Name.Name] = decl.Doc.Text()
		}
	}
	for name, value := range map[string]any{
		"Caller": cs.Caller{}, "Rule": cs.Rule{}, "Signers": cs.Signers{}, "Budgets": cs.Budgets{}, "Sum": cs.Sum{},
		"SecretException": cs.SecretException{}, "Record": cs.Record{}, "Run": cs.Run{},
	} {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			documentedApart := name == "Rule" && len(field.Index) > 1
			if !field.Anonymous && !documentedApart && !regexp.MustCompile(`(?m)^\t(\w+, )*`+field.Name+`\b`).MatchString(comments[name]) {
				t.Errorf("the comment of %s lacks %s", name, field.Name)
			}
		}
	}
}
