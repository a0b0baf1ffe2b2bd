package compat

import (
	"fmt"
	"reflect"
	"time"
)

// Lost names the values of a decoded JSON document that are missing or different in another.
func Lost(stored, read any) []string { return lostAt("", stored, read) }

func lostAt(path string, stored, read any) (lost []string) {
	switch stored := stored.(type) {
	case map[string]any:
		fields, _ := read.(map[string]any)
		for name, value := range stored {
			lost = append(lost, lostAt(path+"."+name, value, fields[name])...)
		}
		return lost
	case []any:
		if elements, _ := read.([]any); len(elements) == len(stored) {
			for i, value := range stored {
				lost = append(lost, lostAt(fmt.Sprintf("%s[%d]", path, i), value, elements[i])...)
			}
			return lost
		}
	case string:
		// Go spells 5m as 5m0s.
		if duration, err := time.ParseDuration(stored); err == nil && read == duration.String() {
			return nil
		}
	case float64:
		// A quantity may be a number, and comes back as text.
		if read == fmt.Sprint(stored) {
			return nil
		}
	}
	if reflect.DeepEqual(stored, read) {
		return nil
	}
	return []string{fmt.Sprintf("%s: %v became %v", path, stored, read)}
}
