package commands_test

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/commands"
)

func TestAWorkspaceIDIsNeverReused(t *testing.T) {
	s := partitiontest.New(t, 1)
	create := commands.NewWorkspace{Workspace: domain.Workspace{ID: 1}}
	assert.Must(commands.CreateWorkspace.Run(t.Context(), s, 0, create))
	endpoint := s.AddEndpoint(1, domain.DeliveryOptions{})
	assert.Must(commands.DeleteWorkspace.Run(t.Context(), s, 0, commands.By{Workspace: 1}))
	assert.Equal(t, s.Env.Metadata.Endpoints.Get(1, endpoint.ID).EncryptedSecrets, nil)

	_, err := commands.CreateWorkspace.Run(t.Context(), s, 0, create)
	assert.Equal(t, domain.ErrorCodeOf(err), domain.Conflict)
	assert.Equal(t, assert.Must(commands.ReserveWorkspace.Run(t.Context(), s, 0, domain.WorkspaceName{})), 2)
}

func TestSaveEndpointRejectsAStaleRevision(t *testing.T) {
	s := partitiontest.New(t, 1)
	s.AddWorkspace(1)
	write := commands.EndpointWrite{By: commands.By{Workspace: 1}, Endpoint: *s.AddEndpoint(1, domain.DeliveryOptions{}), Verb: "updated"}
	write.Endpoint.Description = "first"
	assert.Equal(t, assert.Must(commands.SaveEndpoint.Run(t.Context(), s, 0, write)).Revision, write.Endpoint.Revision+1)
	write.Endpoint.Description = "second"
	assert.Equal(t, assert.Must(commands.SaveEndpoint.Run(t.Context(), s, 0, write)), nil)
	assert.Equal(t, s.Env.Metadata.Endpoints.Get(1, write.Endpoint.ID).Description, "first")
}

func TestAPortalLinkOpensOneSession(t *testing.T) {
	s := partitiontest.New(t, 1)
	s.AddWorkspace(1)
	request := commands.NewCredential{By: commands.By{Workspace: 1}, Credential: domain.Credential{Kind: domain.PortalLink, UserID: "user"}}
	request.Parent = assert.Must(commands.CreateCredential.Run(t.Context(), s, 0, request)).ID
	request.Credential = domain.Credential{Kind: domain.Session}
	assert.Equal(t, assert.Must(commands.CreateCredential.Run(t.Context(), s, 0, request)).UserID, "user")
	_, err := commands.CreateCredential.Run(t.Context(), s, 0, request)
	assert.Equal(t, domain.ErrorCodeOf(err), domain.Unauthenticated)
}
