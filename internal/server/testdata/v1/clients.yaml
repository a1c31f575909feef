# Frozen. The keys are NAME-key.
- {name: ann, plan: pro, attrs: {org: acme}, key_sha256: 21fdbeecb49c56644f6cc4444328f5da14132c8a38fd86aad19b4da9e521a79c}
- {name: bob, plan: pro, limits: {client: 20/300d}, key_sha256: 9b94dc1a51a38769f135edf04033ad7f2f487b6c25929be7a861cfc1ab10cf98}
- {name: cy, plan: pro, key_sha256: 5c27fdf126dc99d4be82f5a685730f381a0bb5fb9bf39cbbb634473c1b933f11}
- {name: di, plan: pro, key_sha256: 955b63b34cc5dc5a11a23da5dd0b0a654b269385d5ae25fa46fb2cb57c9a1dee}
- {name: ed, plan: pro, key_sha256: 4361084cda813282edff54a80b6f75a835d2bbbdda180ae7bcf0133154d6800f}
