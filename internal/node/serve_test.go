package node

import (
	"io"
	"log"
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestATCPProbeOfATLSPortIsNotLogged(t *testing.T) {
	for sent, expectedLineCount := range map[string]int{"": 0, "not a TLS handshake": 1} {
		var output strings.Builder
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(serverErrorWriter{slog.New(slog.NewTextHandler(&output, nil))}, "", 0)
		server.StartTLS()
		conn := assert.Must(net.DialTCP("tcp", nil, server.Listener.Addr().(*net.TCPAddr)))
		assert.Must(io.WriteString(conn, sent))
		assert.NoError(t, conn.CloseWrite())
		_, _ = io.Copy(io.Discard, conn) // ends when the server has closed the connection
		assert.NoError(t, conn.Close())
		server.Close()
		assert.Equal(t, strings.Count(output.String(), "\n"), expectedLineCount, output.String())
	}
}
