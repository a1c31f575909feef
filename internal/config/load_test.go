package config

import "testing"

func TestLoad(t *testing.T) {
	t.Setenv("ADMIN_TOKEN", "secret")
	f, err := Load("testdata/v1/policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if len(f.Rules) != 7 || len(f.Warnings) != 3 {
		t.Errorf("got %d rules and the warnings %v", len(f.Rules), f.Warnings)
	}
}
