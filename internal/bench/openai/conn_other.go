//go:build !linux

package openai

import "net"

func quiet(conn *net.TCPConn) (net.Conn, error) { return conn, nil }
