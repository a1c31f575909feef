package config

import (
	"errors"
	"regexp"
	"strings"
)

// A Flag stands for a field of a policy with one rule.
type Flag struct {
	Name   string
	Field  string // It is a path, such as gateway.tls.cert.
	Values []any  // There are none if the flag is not set.
}

type mapping = map[string]any

// FromFlags writes flags out as a policy and reads that, so that both accept and mean the same.
// Its problems and warnings name flags, not fields.
func FromFlags(flags []*Flag) (*File, error) {
	policy := mapping{"rules": mapping{"name": "default"}} // A lone rule reads as a list of one.
	for _, flag := range flags {
		if len(flag.Values) == 1 {
			setField(policy, flag.Field, flag.Values[0])
		} else if len(flag.Values) > 1 {
			setField(policy, flag.Field, flag.Values)
		}
	}
	store, _ := policy["store"].(mapping)
	if path, _ := store["file"].(string); strings.EqualFold(path, "none") {
		delete(store, "file")
		if len(store) == 0 {
			policy["store"] = "memory"
		}
	}
	if admin, _ := policy["admin"].(mapping); admin["listen"] == nil { // The token alone may be for "flyball keys".
		delete(policy, "admin")
	}
	file, err := decodeFile(&report{}, nodeOf(policy), nil)
	if problems, ok := errors.AsType[Problems](err); ok {
		blameFlags(problems, flags)
	} else if err == nil {
		blameFlags(file.Warnings, flags)
	}
	return file, err
}

func setField(m mapping, field string, value any) {
	name, rest, nested := strings.Cut(field, ".")
	if !nested {
		m[name] = value
		return
	}
	if m[name] == nil {
		m[name] = mapping{}
	}
	setField(m[name].(mapping), rest, value)
}

// quotedSetting finds advice that is worded for a file.
var quotedSetting = regexp.MustCompile(`add "(algorithm): (\w+)"`)

func blameFlags(problems []Problem, flags []*Flag) {
	for i, problem := range problems {
		problems[i] = Problem{Message: quotedSetting.ReplaceAllString(problem.Message, "add --$1 $2")}
		for _, flag := range flags {
			if strings.HasPrefix(problem.Field, flag.Field) {
				problems[i].Field = "--" + flag.Name
			}
		}
	}
}
