# k9s plugins for kubectl placement. See docs/install.md#k9s. This file has never been run in k9s.
#
# The shell only joins the command to the pager. Its script is constant, and k9s's values reach it as arguments, so no
# name is parsed as shell code. k9s replaces its variables in every argument, so keep them out of the script.
# The kubeconfig goes in the environment because it may be a list of files, which --kubeconfig does not take.
# -+F keeps less open on a short report, even if the variable LESS holds -F.
plugins:
  placement-explain:
    shortCut: Shift-Y
    description: Explain placement
    scopes: [pods]
    command: sh
    background: false
    args:
      - -c
      - '"$@" 2>&1 | less -+F'
      - sh
      - env
      - KUBECONFIG=$KUBECONFIG
      - kubectl
      - placement
      - explain
      - --context=$CONTEXT
      - --namespace=$NAMESPACE
      - pod/$NAME
  placement-drain-simulate:
    shortCut: Shift-Y
    description: Simulate drain
    scopes: [nodes]
    command: sh
    background: false
    args:
      - -c
      - '"$@" 2>&1 | less -+F'
      - sh
      - env
      - KUBECONFIG=$KUBECONFIG
      - kubectl
      - placement
      - drain-simulate
      - --context=$CONTEXT
      - --ignore-daemonsets
      - $NAME
