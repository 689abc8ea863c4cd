package strictjson

import (
	"bytes"
	"errors"
)

// Reopen is [Split] for JSON whose syntax is known to be right, such as a value
// that Split returned. It skips over strings unread, so a large one costs next
// to nothing. Given malformed JSON it does not panic, but may not notice.
func Reopen(object []byte) (Members, error) {
	object = bytes.TrimLeft(object, space)
	if len(object) == 0 || object[0] != '{' {
		return nil, errors.New("want a JSON object")
	}
	members := make(Members, 0, 4)
	var name []byte
	depth, start := 0, 0
	for i := 1; i < len(object); i++ {
		switch c := object[i]; c {
		case '"':
			end := StringEnd(object, i)
			if start == 0 {
				name = object[i:end]
			}
			i = end - 1
		case ':':
			if start == 0 {
				start = i + 1
			}
		case '{', '[':
			depth++
		case ',', '}', ']':
			if depth > 0 {
				if c != ',' {
					depth--
				}
				continue
			}
			if start > 0 && len(name) >= 2 {
				value := bytes.Trim(object[start:i], space)
				members = append(members, Member{validText(name), value[:len(value):len(value)]})
			}
			if start = 0; len(members) > MaxEntries {
				return nil, crowded()
			}
			if c == ',' {
				continue
			}
			if name, ok := members.repeated(); ok {
				return nil, duplicate(name)
			}
			return members, nil
		}
	}
	return nil, errors.New("the JSON object is cut short")
}
