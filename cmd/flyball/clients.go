package main

import "errors"

type clientsCmd struct{}

func (*clientsCmd) Run() error { return errors.ErrUnsupported }
