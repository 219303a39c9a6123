# timewindow guardian: ends its parent's runs if the parent dies.
trap '' HUP INT QUIT TERM
read -r _
sessions=
while read -r kind id; do
    case $kind in
    session) sessions="$sessions $id " ;;
    pipe)
        # shellcheck disable=SC2012 # the link's target is wanted, and these names are plain
        sessions=$sessions$(ls -l /proc/[0-9]*/fd/[12] | while read -r link; do
            pid=${link#*/proc/}
            case $link in *"pipe:[$id]"*) printf ' %s ' "${pid%%/*}" ;; esac
        done)
        ;;
    esac
done <&1
[ "$sessions" ] || exit 0

# All are stopped before any is killed, so that none forks or loses its parent unseen.
doomed=
for id in $sessions; do
    kill -s STOP -- "-$id"
    doomed="$doomed -$id "
done
read -r self _ </proc/self/stat
seen=-
while [ "$self" = $$ ] && [ "$seen" != "$doomed" ]; do
    seen=$doomed
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        pid=${line%% *}
        # shellcheck disable=SC2086 # state, parent, group, session, ...
        set -- ${line##*) }
        case $doomed in *" $pid "*) continue ;; *" $2 "*) sessions="$sessions $4 " ;; esac
        case $sessions in *" $4 "*) kill -s STOP "$pid"; doomed="$doomed $pid " ;; esac
    done
done
for id in $doomed; do kill -s KILL -- "$id"; done
