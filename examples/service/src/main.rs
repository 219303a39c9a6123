//! A service that invoices each tenant on the tenant's own schedule, exactly once for each slot,
//! however many replicas of it run and however they die.
//!
//! ```sh
//! DATABASE_URL=postgres://localhost/shop cargo run
//! curl -X PUT localhost:8080/tenants/7 -d 'CRON_TZ=Asia/Tokyo 0 2 * * *'
//! curl localhost:8080/tenants/7
//! ```

use std::env;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use sqlx::PgPool;
use timewindow_runner::service::Error;
use timewindow_runner::{Context, Handler, PostgresStore, Schedule, Scheduler};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// `invoices` has no unique key, to show that it needs none.
const TABLES: &str = "
    SELECT pg_advisory_xact_lock(1);
    CREATE TABLE IF NOT EXISTS tenants (id bigint PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS invoices (tenant bigint NOT NULL, slot timestamptz NOT NULL)";

#[derive(Clone)]
struct App {
    pool: PgPool,
    scheduler: Scheduler,
}

type Answer<T> = Result<T, (StatusCode, String)>;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let mut terminate = signal(SignalKind::terminate())?;
    let url = env::var("DATABASE_URL")?;
    let term = env::var("TERM_SECONDS").map_or(Ok(10), |seconds| seconds.parse())?;
    let pool = PgPool::connect(&url).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;

    let db = pool.clone();
    let handler = Handler::new("invoice", move |run| invoice(db.clone(), run))
        .exactly_once()
        .concurrency(8)
        .jitter(Duration::from_mins(10))
        .backoff(Duration::from_secs(1));
    let scheduler = Scheduler::builder(PostgresStore::connect(&url, "billing").await?)
        .handler(handler)
        .term(Duration::from_secs(term))
        .start()
        .await?;

    let routes = Router::new()
        .route("/health", get(health))
        .route("/tenants/{id}", put(set_tenant).get(show_tenant))
        .with_state(App {
            pool,
            scheduler: scheduler.clone(),
        });
    let listener = TcpListener::bind(env::var("LISTEN").unwrap_or("127.0.0.1:8080".into())).await?;
    axum::serve(listener, routes)
        .with_graceful_shutdown(async move { terminate.recv().await.unwrap_or_default() })
        .await?;
    Ok(scheduler.shutdown(Duration::from_secs(20)).await?)
}

/// The invoice and its slot commit together, or not at all.
async fn invoice(pool: PgPool, run: Context<i64>) -> sqlx::Result<()> {
    let mut transaction = pool.begin().await?;
    sqlx::query("INSERT INTO invoices VALUES ($1, $2::timestamptz)")
        .bind(run.payload)
        .bind(run.slot().to_string())
        .execute(&mut *transaction)
        .await?;
    sqlx::query("SELECT timewindow.complete_run($1)")
        .bind(run.ticket())
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await
}

/// So do a tenant and its schedule.
async fn set_tenant(app: State<App>, Path(id): Path<i64>, schedule: String) -> Answer<StatusCode> {
    let schedule = schedule.parse::<Schedule>();
    let schedule = schedule.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let store = async {
        let mut transaction = app.pool.begin().await?;
        sqlx::query("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING")
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        sqlx::query("SELECT timewindow.set_schedule('billing', $1, 'invoice', $2, $3)")
            .bind(format!("tenant-{id}"))
            .bind(schedule.to_string())
            .bind(id.to_string())
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await
    };
    store.await.map_err(unavailable)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn show_tenant(app: State<App>, Path(id): Path<i64>) -> Answer<String> {
    match app.scheduler.status(&format!("tenant-{id}")).await {
        Ok(status) => Ok(format!("{}: {}\n", status.schedule, status.job.health)),
        Err(error @ Error::NotFound(_)) => Err((StatusCode::NOT_FOUND, error.to_string())),
        Err(error) => Err(unavailable(error)),
    }
}

async fn health(app: State<App>) -> Answer<()> {
    app.scheduler.fault().map(unavailable).map_or(Ok(()), Err)
}

fn unavailable(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}
