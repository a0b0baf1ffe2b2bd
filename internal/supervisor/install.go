package supervisor

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Install copies this program into a folder, from where it runs inside the user's own image.
func Install(folder string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	// An init container can run again, and a program that is running cannot be written over.
	draft, err := os.CreateTemp(folder, ".install-")
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, self)
	// The engine's container may run as any user.
	if err := errors.Join(err, draft.Chmod(0o755), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(folder, "catnap-supervisor"))
}
