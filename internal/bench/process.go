package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// readyLimit allows for rebuilding a long log.
	readyLimit = 10 * time.Minute
	stopLimit  = 30 * time.Second
)

// process is a server that the benchmark started.
type process struct {
	cmd     *exec.Cmd
	logPath string
	// readyAfter runs from exec to the first 200 of /readyz.
	readyAfter time.Duration

	exited chan struct{}
	// exitErr may be read once exited is closed.
	exitErr error
}

// startProcess runs a server and waits until addr is ready. The caller's own
// HOOKLOG_ variables are left out, so that the server runs on its defaults.
func startProcess(ctx context.Context, argv, env []string, addr, logPath string) (*process, error) {
	output, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &process{cmd: exec.Command(argv[0], argv[1:]...), logPath: logPath, exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOOKLOG_") })
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(inherited, env...), output, output
	start := time.Now()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exitErr = p.cmd.Wait()
		close(p.exited)
	}()
	if err := p.awaitReady(ctx, addr); err != nil {
		return nil, p.explain(errors.Join(err, p.stop()))
	}
	p.readyAfter = time.Since(start)
	return p, nil
}

func (p *process) awaitReady(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	client := &fasthttp.HostClient{Addr: addr}
	defer client.CloseIdleConnections()
	for {
		if status, _, err := client.GetTimeout(nil, "http://"+addr+"/readyz", time.Second); err == nil && status == fasthttp.StatusOK {
			return nil
		}
		select {
		case <-p.exited:
			return errors.New("the server ended before it was ready")
		case <-ctx.Done():
			return fmt.Errorf("the server did not get ready: %w", ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// stop ends the server gracefully, which also makes it write its profile.
func (p *process) stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		return p.exitErr
	case <-time.After(stopLimit):
		_ = p.cmd.Process.Kill()
		<-p.exited
		return fmt.Errorf("the server was still running %v after SIGTERM", stopLimit)
	}
}

// explain adds the end of the server's output to an error.
func (p *process) explain(err error) error {
	output, _ := os.ReadFile(p.logPath)
	if err == nil || len(output) == 0 {
		return err
	}
	return fmt.Errorf("%w\nthe server's output ends:\n%s", err, output[max(len(output)-4000, 0):])
}

// usage is what a process has used so far.
type usage struct {
	cpu     time.Duration
	peakMiB float64
}

// usage reads /proc. Without it, or without a process, ok is false.
func (p *process) usage() (u usage, ok bool) {
	if p == nil {
		return u, false
	}
	dir := "/proc/" + strconv.Itoa(p.cmd.Process.Pid)
	stat, _ := os.ReadFile(dir + "/stat")
	// The name before the bracket may hold spaces. User and system time are the
	// 12th and 13th fields after it, in hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 13 {
		return u, false
	}
	var user, system, peakKiB int64
	_, err := fmt.Sscan(fields[11]+" "+fields[12]+" "+procValue(dir+"/status", "VmHWM"), &user, &system, &peakKiB)
	return usage{time.Duration(user+system) * 10 * time.Millisecond, float64(peakKiB) / 1024}, err == nil
}

// procValue returns the first value under key in a file of "key: value" lines.
func procValue(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func bytesUnder(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}

func listenOnLoopback() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

func freeAddr() (string, error) {
	listener, err := listenOnLoopback()
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// build compiles cmd/hooklog into dir, which works from inside a clone.
func build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "hooklog")
	output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/hooklog/hooklog/cmd/hooklog").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build hooklog: %w; run this inside the repository, or pass --binary\n%s", err, output)
	}
	return binary, nil
}
