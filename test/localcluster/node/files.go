package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// dataLink points to the current version of a volume's files.
const dataLink = "..data"

// files is a volume's content, by relative path.
type files map[string]file

type file struct {
	content string
	mode    fs.FileMode
}

// swapInto replaces all of a volume's files at once. It has the kubelet's layout,
// because a program that watches files must cope with that: each visible name
// links into dataLink, and only dataLink changes.
func (f files) swapInto(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	version, err := os.MkdirTemp(dir, "..")
	if err != nil {
		return err
	}
	visible := map[string]bool{}
	for path, file := range f {
		if err := file.write(filepath.Join(version, path)); err != nil {
			return errors.Join(err, os.RemoveAll(version))
		}
		name, _, _ := strings.Cut(filepath.Clean(path), "/")
		visible[name] = true
	}

	link := filepath.Join(dir, dataLink)
	if err := os.Symlink(filepath.Base(version), link+"_tmp"); err != nil {
		return err
	}
	if err := os.Rename(link+"_tmp", link); err != nil {
		return err
	}
	for name := range visible {
		err := os.Symlink(filepath.Join(dataLink, name), filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}

	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !visible[name] && name != dataLink && name != filepath.Base(version) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

func (f file) write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(f.content), 0o600); err != nil {
		return err
	}
	// There is no fsGroup here, so the owner stands in for whoever may read it.
	return os.Chmod(path, f.mode|0o400)
}
