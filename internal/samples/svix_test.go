package samples

import (
	"context"
	"os/exec"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestSvixSDKs(t *testing.T) {
	dir := extract(t)
	for name, command := range map[string][]string{"python": {dir + "/venv/bin/python", "svix_sdk.py"}, "node": {"node", "svix_sdk.mjs"}} {
		t.Run(name, func(t *testing.T) {
			testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
				t.Parallel()
				server := testutil.StartServer(t, log)
				ctx, cancel := context.WithTimeout(t.Context(), 2*testutil.Timeout)
				defer cancel()
				script := exec.CommandContext(ctx, command[0], command[1], server.URL, server.Token)
				script.Dir, script.Env = dir, append(testutil.CleanEnv(), "no_proxy=127.0.0.1")
				output, err := script.CombinedOutput()
				assert.True(t, err == nil, "%v:\n%s", err, output)
			})
		})
	}
}
