# timewindow guardian: ends its parent's process groups if the parent dies.
trap '' HUP INT QUIT TERM
read -r _
while read -r kind id; do
    case $kind in
    group) kill -s KILL -- "-$id" ;;
    pipe)
        # shellcheck disable=SC2012 # the link's target is wanted, and these names are plain
        ls -l /proc/[0-9]*/fd/[12] | while read -r link; do
            pid=${link#*/proc/}
            case $link in *"pipe:[$id]"*) kill -s KILL -- "-${pid%%/*}" ;; esac
        done
        ;;
    esac
done <&1
