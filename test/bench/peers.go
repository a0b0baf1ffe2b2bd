package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/prometheus/procfs"
)

// nginxConfig runs one process, which keeps its connections and never puts a body on disk.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 11000; }
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  upstream engine { server %[2]s; keepalive 256; keepalive_requests 1000000; }
  server {
    listen %[1]s;
    location / {
      proxy_pass http://engine;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
      proxy_read_timeout 10m;
    }
  }
}
`

func findNginx() string {
	// Debian leaves /usr/sbin out of a user's PATH.
	for _, name := range []string{"nginx", "/usr/sbin/nginx"} {
		if found, err := exec.LookPath(name); err == nil {
			return found
		}
	}
	return ""
}

func (r *rig) startNginx(ctx context.Context) (path, error) {
	return r.startPeer(ctx, "nginx", func(address, engine string) ([]string, error) {
		config := filepath.Join(r.dir, "nginx.conf")
		err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, address, engine), 0o600)
		return []string{r.nginx, "-p", r.dir, "-c", config, "-e", "stderr"}, err
	})
}

func (r *rig) startBareProxy(ctx context.Context) (path, error) {
	return r.startPeer(ctx, "bare proxy", func(address, engine string) ([]string, error) {
		return []string{r.program("bareproxy"), address, engine}, nil
	})
}

// startPeer starts a proxy in front of a trivial engine of its own.
func (r *rig) startPeer(ctx context.Context, name string, command func(address, engine string) ([]string, error)) (path, error) {
	engine, _, err := r.startServer(ctx, func(address string) ([]string, error) {
		return []string{r.program("engine"), "--listen", address}, nil
	})
	if err != nil {
		return path{}, err
	}
	address, process, err := r.startServer(ctx, func(address string) ([]string, error) { return command(address, engine) })
	return path{name: name, address: address, model: "m", processes: []procfs.Proc{process}}, err
}

// startServer runs a program on a free loopback port until the section ends.
func (r *rig) startServer(ctx context.Context, command func(address string) ([]string, error)) (string, procfs.Proc, error) {
	address, err := freeAddress(ctx)
	if err != nil {
		return "", procfs.Proc{}, err
	}
	args, err := command(address)
	if err != nil {
		return "", procfs.Proc{}, err
	}
	server := exec.CommandContext(ctx, args[0], args[1:]...)
	server.Stderr = os.Stderr
	server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return "", procfs.Proc{}, err
	}
	r.afterSection(func() error {
		// An engine's core outlives its parent, so the whole group goes.
		_, _ = syscall.Kill(-server.Process.Pid, syscall.SIGKILL), server.Wait() // It is gone either way.
		return nil
	})
	if err := await(ctx, args[0], func(ctx context.Context) (bool, error) { return listens(ctx, address), nil }); err != nil {
		return "", procfs.Proc{}, err
	}
	process, err := procfs.NewProc(server.Process.Pid)
	return address, process, err
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func listens(ctx context.Context, address string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}
