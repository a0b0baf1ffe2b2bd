// Package version says which release a program is.
package version

// Version is set by the linker.
var Version = "dev"
