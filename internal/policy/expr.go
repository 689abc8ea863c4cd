package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
)

// loopLimit bounds an expression that iterates over the model's arguments.
const loopLimit = 2 * time.Second

// An Expr is a compiled CEL expression over an [Input].
type Expr struct {
	source  string
	program cel.Program
	loops   bool
	counts  bool     // reads the run's counters
	path    []string // set when the expression only selects a field of args
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("tool", cel.StringType),
		cel.Variable("server", cel.StringType),
		cel.Variable("risk", cel.StringType),
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("caller.name", cel.StringType),
		cel.Variable("caller.tenant", cel.StringType),
		cel.Variable("caller.user", cel.StringType),
		cel.Variable("caller.person", cel.StringType),
		cel.Variable("caller.roles", cel.ListType(cel.StringType)),
		cel.Variable("run.id", cel.StringType),
		cel.Variable("run.tainted", cel.BoolType),
		cel.Variable("run.private", cel.BoolType),
		cel.Variable("run.calls", cel.IntType),
		cel.Variable("run.external_calls", cel.IntType),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		ext.Strings(),
	)
})

// Condition compiles an expression that gives true or false. It may also name
// the extra variables, whose values come from [Input.Extra].
func Condition(source string, extra ...string) (*Expr, error) {
	return compile(source, true, extra)
}

// Expression compiles an expression that gives any JSON value.
func Expression(source string, extra ...string) (*Expr, error) {
	return compile(source, false, extra)
}

func compile(source string, condition bool, extra []string) (*Expr, error) {
	env, err := environment()
	for _, name := range extra {
		if err == nil {
			env, err = env.Extend(cel.Variable(name, cel.DynType))
		}
	}
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("in %q, column %d: %s; an expression can use tool, server, risk, args, "+
			"caller.name, .tenant, .user, .person, .roles and run.id, .tainted, .private, .calls, .external_calls%s",
			source, first.Location.Column()+1, first.Message, strings.Join(append([]string{""}, extra...), ", "))
	}
	if out := checked.OutputType(); condition && !out.IsExactType(cel.BoolType) && !out.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%q gives %s; a condition must give true or false", source, out)
	}
	e := &Expr{source: source, path: argumentPath(checked.NativeRep().Expr())}
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		e.loops = e.loops || node.Kind() == ast.ComprehensionKind
		e.counts = e.counts || node.AsIdent() == "run.calls" || node.AsIdent() == "run.external_calls"
	}))
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if e.loops {
		options = append(options, cel.InterruptCheckFrequency(64))
	}
	if e.program, err = env.Program(checked, options...); err != nil {
		return nil, fmt.Errorf("in %q: %w", source, err)
	}
	return e, nil
}

// argumentPath returns ["args", "a", "b"] for args.a.b, and nil for anything
// but such a selection.
func argumentPath(node ast.Expr) []string {
	if node.AsIdent() == "args" {
		return []string{"args"}
	}
	if node.Kind() == ast.SelectKind && !node.AsSelect().IsTestOnly() {
		if path := argumentPath(node.AsSelect().Operand()); path != nil {
			return append(path, node.AsSelect().FieldName())
		}
	}
	return nil
}

func (e *Expr) eval(vars cel.Activation) (ref.Val, error) {
	if !e.loops {
		out, _, err := e.program.Eval(vars)
		return out, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), loopLimit)
	defer cancel()
	out, _, err := e.program.ContextEval(ctx, vars)
	return out, err
}

// Holds evaluates a condition. A nil Expr holds.
func (e *Expr) Holds(in *Input) (bool, error) { return e.holds((*variables)(in)) }

func (e *Expr) holds(vars cel.Activation) (bool, error) {
	if e == nil {
		return true, nil
	}
	out, err := e.eval(vars)
	if err != nil {
		return false, err
	}
	b, ok := out.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gave a %s, not true or false", out.Type().TypeName())
	}
	return bool(b), nil
}

// Value evaluates an expression to a decoded JSON value. An argument that is
// only passed on keeps its exact digits.
func (e *Expr) Value(in *Input) (any, error) {
	out, err := e.eval((*variables)(in))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.source, err)
	}
	if e.path == nil {
		return native(out)
	}
	var value any = in.Args
	for _, name := range e.path[1:] {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value, nil
}

func native(value ref.Val) (any, error) {
	switch v := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.String:
		return v.Value(), nil
	case types.Int, types.Uint:
		return json.Number(fmt.Sprint(v.Value())), nil
	case types.Double:
		return json.Number(strconv.FormatFloat(float64(v), 'g', -1, 64)), nil
	case traits.Mapper:
		object := map[string]any{}
		for it := v.Iterator(); it.HasNext() == types.True; {
			key := it.Next()
			member, err := native(v.Get(key))
			if err != nil {
				return nil, err
			}
			object[fmt.Sprint(key.Value())] = member
		}
		return object, nil
	case traits.Lister:
		list := []any{}
		for it := v.Iterator(); it.HasNext() == types.True; {
			element, err := native(it.Next())
			if err != nil {
				return nil, err
			}
			list = append(list, element)
		}
		return list, nil
	}
	return nil, errors.New("a " + value.Type().TypeName() + " has no JSON form; convert it with string()")
}

// variables shows an Input to CEL without building a map for each call.
type variables Input

func (*variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "args":
		return v.Args, true
	case "tool":
		return types.String(v.Tool), true
	case "server":
		return types.String(v.Server), true
	case "risk":
		return types.String(v.Risk), true
	case "caller.name":
		return types.String(v.Caller.Name), true
	case "caller.tenant":
		return types.String(v.Caller.Tenant), true
	case "caller.user":
		return types.String(v.Caller.User), true
	case "caller.person":
		return types.String(v.Caller.Person()), true
	case "caller.roles":
		roles := make([]string, len(v.Caller.Roles))
		for i, role := range v.Caller.Roles {
			roles[i] = string(role)
		}
		return roles, true
	case "run.id":
		return types.String(v.Run.ID), true
	case "run.tainted":
		return types.Bool(v.Run.Tainted), true
	case "run.private":
		return types.Bool(v.Run.Private), true
	case "run.calls":
		return types.Int(v.Run.Calls), true
	case "run.external_calls":
		return types.Int(v.Run.ExternalCalls), true
	}
	value, ok := v.Extra[name]
	return value, ok
}

// callerOnly hides all that can differ between two calls of one tool by one
// caller, so a condition that holds here holds for every such call.
type callerOnly struct{ *variables }

func (c callerOnly) ResolveName(name string) (any, bool) {
	if name == "args" || name == "risk" || strings.HasPrefix(name, "run.") {
		return nil, false
	}
	return c.variables.ResolveName(name)
}
