package shell

import (
	"slices"
	"strings"
)

// An option is one flag of a command, with its value if it has one.
type option struct {
	name  string
	value *word
}

// options is a command line split in the manner of getopt.
type options struct {
	flags    []option
	operands []word
	// shortened is set if an option that takes a value was abbreviated, so that its value is among the operands.
	shortened bool
}

// split reads args. The options in valued take a value. If stop is set, the first operand ends the options.
func split(args []word, valued string, stop bool) options {
	var o options
	for i := 0; i < len(args); i++ {
		arg := args[i]
		next := func() *word {
			if i+1 == len(args) {
				return nil
			}
			i++
			return &args[i]
		}
		name, attached, hasValue := strings.Cut(arg.text, "=")
		switch {
		case arg.text == "--":
			o.flags = append(o.flags, option{name: "--"})
			o.operands = append(o.operands, args[i+1:]...)
			return o
		case len(arg.text) < 2 || arg.text[0] != '-':
			if stop {
				o.operands = args[i:]
				return o
			}
			o.operands = append(o.operands, arg)
		case hasValue && (arg.text[1] == '-' || len(name) > 2 && among(name, valued)):
			o.flags = append(o.flags, option{name, new(arg.with(attached))})
		case among(arg.text, valued):
			o.flags = append(o.flags, option{arg.text, next()})
		case arg.text[1] == '-':
			o.flags = append(o.flags, option{name: arg.text})
			o.shortened = o.shortened || option{name: arg.text}.is(valued)
		default:
			for j := 1; j < len(arg.text); j++ {
				flag := option{name: "-" + arg.text[j:j+1]}
				if among(flag.name, valued) {
					if flag.value = new(arg.with(arg.text[j+1:])); j+1 == len(arg.text) {
						flag.value = next()
					}
					j = len(arg.text)
				}
				o.flags = append(o.flags, flag)
			}
		}
	}
	return o
}

// is reports whether the option is one of names. Most programs accept the start of a long option for the whole.
func (o option) is(names string) bool {
	if among(o.name, names) {
		return true
	}
	return len(o.name) > 3 && strings.HasPrefix(o.name, "--") && strings.Contains(" "+names, " "+o.name)
}

func (o options) has(names string) bool {
	return slices.ContainsFunc(o.flags, func(f option) bool { return f.is(names) })
}

// only reports whether every option is spelled out in names.
func (o options) only(names string) bool {
	return !slices.ContainsFunc(o.flags, func(f option) bool { return f.name != "--" && !among(f.name, names) })
}

func (o options) values(names string) []word {
	var out []word
	for _, f := range o.flags {
		if f.value != nil && f.is(names) {
			out = append(out, *f.value)
		}
	}
	return out
}

// operand returns the text of operand i, or "" if there is none.
func (o options) operand(i int) string {
	if i < len(o.operands) {
		return o.operands[i].text
	}
	return ""
}

func rest(words []word, from int) []word { return words[min(from, len(words)):] }
