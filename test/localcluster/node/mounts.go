package node

import "strings"

// pathDelimiters set a path apart in a flag, a list or a shell script.
const pathDelimiters = " \t\n=:,;'\"<>()|&"

// mountTable maps a container's mount paths to paths on the host.
type mountTable map[string]string

// rewrite replaces each mount path that is a whole path, or its leading
// folders, with the host's path. Of nested mounts, the innermost wins.
func (m mountTable) rewrite(text string) string {
	var rewritten strings.Builder
	for text != "" {
		end := strings.IndexAny(text, pathDelimiters)
		if end < 0 {
			end = len(text)
		}
		next := min(end+1, len(text))
		rewritten.WriteString(m.resolve(text[:end]))
		rewritten.WriteString(text[end:next])
		text = text[next:]
	}
	return rewritten.String()
}

func (m mountTable) resolve(path string) string {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '/') {
		if host, mounted := m[path[:end]]; mounted {
			return host + path[end:]
		}
	}
	return path
}
